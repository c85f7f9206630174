"""Mixing classifiers, and the oracles that supply them."""
