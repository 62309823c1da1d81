"""Learn which part of an LLM pipeline drives quality, whether that is real, and what to ship."""

import re as _re
from pathlib import Path as _Path

__version__ = "0.1.0"

# Each name in `__init__.pyi` loads its module on first use, so importing the package costs nothing.
_STUB = _Path(__file__).with_suffix(".pyi").read_text(encoding="utf-8")
_HOMES = {name: home for home, name in _re.findall(r"from \.(\S*) import (\w+) as", _STUB)}

__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # `from home import name`, where the name may be a module.
    if not _HOMES[name]:
        return __import__(f"{__name__}.{name}", fromlist=["*"])
    return getattr(__import__(f"{__name__}.{_HOMES[name]}", fromlist=[name]), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
