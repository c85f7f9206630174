"""Moves and graphs, the order that they induce, and the dominance index."""
