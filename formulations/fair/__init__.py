"""Jin and Lee's problem, its index, and its program."""
