"""One thin adapter for each library."""
