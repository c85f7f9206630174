"""What is asked: problems, their programs, classifiers, certificates and checks."""
