"""Strategy-proof and fair classifiers as mathematical programs, solved exactly and proved."""

import lazy_loader

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
