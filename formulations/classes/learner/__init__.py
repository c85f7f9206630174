"""Whatever a scikit-learn classifier produces."""
