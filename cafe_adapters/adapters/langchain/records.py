"""LangChain's messages, documents and replies as the plain data that stages hold."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from langchain_core.documents import Document
from langchain_core.messages import BaseMessage
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import Runnable
from pydantic import BaseModel

from cafe_adapters.execution.cell import Stage
from cafe_adapters.values import Passage, plain

T = TypeVar("T")

_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}
_SCALARS = (str, int, float, bool, type(None))
_DEPTH = 30


def shown(value: Any, depth: int = 0) -> Any:
    """JSON data for any value. Objects that could hold a client appear only by their type."""
    if isinstance(value, _SCALARS):
        return value
    if isinstance(value, BaseMessage):
        message = {"role": _ROLES.get(value.type, value.type), "content": value.content}
        calls = getattr(value, "tool_calls", None)
        return {**message, "tool_calls": shown(calls)} if calls else message
    if isinstance(value, Document):
        return passage(value)
    if isinstance(value, PromptValue):
        return value.to_string()
    if depth > _DEPTH or isinstance(value, Runnable | type):
        return f"<{type(value).__name__}>"
    if isinstance(value, list | tuple):
        return [shown(each, depth + 1) for each in value]
    if (fields := fields_of(value)) is not None:
        return {str(name): shown(each, depth + 1) for name, each in fields.items()}
    try:
        return plain(value) if not isinstance(value, Iterable) else f"<{type(value).__name__}>"
    except (TypeError, ValueError):
        return f"<{type(value).__name__}>"


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    """The fields of a dict, a pydantic model or a dataclass."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, BaseModel):
        return dict(value)
    if dataclasses.is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    return None


def passage(document: Document | str) -> Passage:
    if not isinstance(document, Document):
        return Passage(text=str(document))
    found = Passage(text=document.page_content)
    scalars = {k: v for k, v in document.metadata.items() if isinstance(v, _SCALARS)}
    # A store makes up an id for a document that has none, so the user's own comes first.
    if (identifier := scalars.get("id", document.id)) is not None:
        found["id"] = str(identifier)
    if scalars:
        found["metadata"] = scalars
    return found


def gold_documents(stage: Stage) -> list[Document] | None:
    """What this retriever must return in place of its own result, in a gold-context run."""
    if stage.cell.gold is None or stage.inside("retriever"):
        return None
    stage.cell.gold_used = True
    return [
        Document(each["text"], id=each.get("id"), metadata=dict(each.get("metadata", {})))
        for each in stage.cell.gold
    ]


def note_reply(stage: Stage, result: T) -> T:
    """Record the text and token counts of a `ChatResult` or `LLMResult`."""
    reply: Any = result
    first = reply.generations[0]
    first = first[0] if isinstance(first, list) else first
    message = getattr(first, "message", None)
    stage.output = shown(message) if getattr(message, "tool_calls", None) else str(first.text)
    if stage.kind != "model":
        return result
    if usage := getattr(message, "usage_metadata", None):
        stage.input_tokens = usage.get("input_tokens")
        stage.output_tokens = usage.get("output_tokens")
        stage.cached_tokens = usage.get("input_token_details", {}).get("cache_read") or 0
    elif usage := (reply.llm_output or {}).get("token_usage"):
        stage.input_tokens = usage.get("prompt_tokens")
        stage.output_tokens = usage.get("completion_tokens")
    if stage.model is None and message is not None:
        stage.model = message.response_metadata.get("model_name")
    return result
