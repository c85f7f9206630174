"""Searches over the weights of scorecards."""
