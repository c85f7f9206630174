"""Tiers and amounts, by minimum cuts."""
