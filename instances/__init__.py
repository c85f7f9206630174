"""What is given: tables, samples, reporting structures and generators."""
