"""The built-in hypothesis classes: the definition of each, and its programs."""
