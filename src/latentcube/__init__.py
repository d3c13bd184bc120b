"""Monte Carlo studies and fits of latent transition, growth mixture and growth tree models."""

import lazy_loader

# The names are listed in __init__.pyi and load on first use, so the command line starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

__version__ = "0.2.0"
