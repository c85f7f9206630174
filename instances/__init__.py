"""What is given: tables, samples, reporting structures and generators."""

import lazy_loader

__getattr__ = lazy_loader.attach(__name__, ["generators"])[0]
