"""Learn which part of an LLM pipeline drives quality, whether that is real, and what to ship."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    pass

# Each name loads its module on first use, so importing the package costs nothing.
_HOMES = {
    "Analysis": "analysis",
    "analyze": "score_tables",
    "CafeError": "errors",
    "Factor": "design.factors",
    "Knob": "adapters.system",
    "System": "adapters.system",
    "LLMJudge": "rating.judge",
    "Pipeline": "adapters.pipeline",
    "complete": "adapters.pipeline",
    "Ray": "execution.ray",
    "Result": "result",
    "load_result": "result",
    "Rubric": "rating.rubrics",
    "Study": "study",
    "Verdict": "rating.rater",
    "answer_sheet": "human",
    "human_ratings": "human",
    "compare": "comparison",
    "from_dspy": "adapters.dspy",
    "from_http": "adapters.http",
    "from_openai": "adapters.http",
    "from_openapi": "adapters.http",
    "from_langchain": "adapters.langchain",
    "items_needed": "design.power",
    "load_dataset": "files.datasets",
    "record": "execution.cell",
}
_MODULES = {
    "errors": "errors",
    "metrics": "rating.metrics",
    "power": "design.power",
    "rubrics": "rating.rubrics",
}

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in _MODULES:
        return import_module(f"{__name__}.{_MODULES[name]}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
