"""How it is answered: adapters, algorithms, the registry and `solve`."""
