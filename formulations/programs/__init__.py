"""The solver-neutral program, and its translation to each library."""
