"""Running loops under numba, and on all cores."""
