"""Comparing solvers with each other, and ermopt with what one would write without it."""
