"""Branch and bound that keeps every leaf's duals, so that its optimum can be checked."""
