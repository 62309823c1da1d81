"""LangChain runnables and LangGraph graphs as systems."""

from cafe_adapters.errors import require

require("langchain_core", extra="langchain", feature="from_langchain")

from cafe_adapters.adapters.langchain.system import from_langchain  # noqa: E402

__all__ = ["from_langchain"]
