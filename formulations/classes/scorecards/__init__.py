"""Linear rules with integer weights."""
