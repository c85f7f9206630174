"""Zhang and Conitzer's problems, and their programs."""
