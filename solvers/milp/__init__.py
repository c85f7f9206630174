"""Searches around a MILP back end."""
