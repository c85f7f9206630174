"""The checker: one kind of proof a file. It uses nothing that a solver built."""
