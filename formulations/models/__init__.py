"""Each built-in class's rules on one sample, as both its solvers and the checker build them."""
