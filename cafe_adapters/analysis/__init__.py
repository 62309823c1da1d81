"""Tables in, tables out: the statistics of a factorial study."""

from cafe_adapters.analysis.api import analyze
from cafe_adapters.analysis.result import Analysis

__all__ = ["Analysis", "analyze"]
