"""The one problem: a class, a response, an objective and limits."""
