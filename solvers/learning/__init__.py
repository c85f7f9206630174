"""Fitting a monotone score, and its best cut-off."""
