"""One kind of rule a file, each with its own reasons and stored form."""
