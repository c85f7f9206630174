"""The class of all rules, and its two named parts."""
