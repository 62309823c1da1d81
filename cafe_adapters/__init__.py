"""Learn which part of an LLM pipeline drives quality, whether that is real, and what to ship."""

import lazy_loader

__version__ = "0.1.0"

# Each name in `__init__.pyi` loads its module on first use, so importing the package costs nothing.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
