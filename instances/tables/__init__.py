"""Columns and tables, and the readers that make them."""
