"""Any class under limits: the best mixture, and from there one rule."""
