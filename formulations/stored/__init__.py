"""The stored form of solutions, and migrations from older formats."""
