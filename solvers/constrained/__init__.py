"""IC and IA ERM under side constraints."""
