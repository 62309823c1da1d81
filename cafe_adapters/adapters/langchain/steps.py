"""Recording the user's named steps and tools. They always run: nothing here is shared."""

from typing import Any

from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool

from cafe_adapters.adapters.langchain.objects import inherits, is_a
from cafe_adapters.adapters.langchain.records import gold_documents, passage, shown
from cafe_adapters.adapters.langchain.searches import found_in, had_documents, has_answered
from cafe_adapters.adapters.langchain.taps import Tap, tapped
from cafe_adapters.adapters.langchain.threads import off_loop
from cafe_adapters.execution.cell import Stage


class Step(Runnable[Any, Any]):
    """Times a runnable as one stage.

    Args:
        searches: Whether its code is known to look documents up, or known not to.
    """

    def __init__(self, inner: Runnable, tap: Tap, searches: bool | None = False) -> None:
        self.inner, self.tap, self.name, self.searches = inner, tap, tap.name, searches

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("inner"), name)

    def invoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        with self.tap.stage("step") as stage:
            return self._finish(stage, input, self.inner.invoke(input, config, **kwargs))

    async def ainvoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        with self.tap.stage("step") as stage:
            return self._finish(stage, input, await self.inner.ainvoke(input, config, **kwargs))

    def _finish(self, stage: Stage, given: Any, output: Any) -> Any:
        found = found_in(output, self.searches, isinstance(given, str))
        if found and not _retrieved_in(stage) and not had_documents(given):
            return _as_retrieval(stage, given, output, *found)
        stage.output = shown(output)
        return output


class Unnamed(Step):
    """A lambda, which is a stage only when it turns out to be a retriever."""

    def invoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        began = self.tap.cell.clock()
        return self._ended(began, input, self.inner.invoke(input, config, **kwargs))

    async def ainvoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        began = self.tap.cell.clock()
        return self._ended(began, input, await self.inner.ainvoke(input, config, **kwargs))

    def _ended(self, began: float, given: Any, output: Any) -> Any:
        found = found_in(output, self.searches, isinstance(given, str))
        if not found or had_documents(given):
            return output
        with self.tap.stage("retriever") as stage:
            stage.started = began
            return _as_retrieval(stage, given, output, *found)


class Skipped(Runnable[Any, Any]):
    """Passes its input on. As a graph's node it updates nothing, and as a search finds nothing."""

    def __init__(self, *, in_graph: bool, searches: bool) -> None:
        self.in_graph, self.searches = in_graph, searches

    def invoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        if self.in_graph:
            return None
        return [] if self.searches and not had_documents(input) else input

    async def ainvoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        return self.invoke(input)


def _as_retrieval(stage: Stage, given: Any, output: Any, key: Any, documents: list[Any]) -> Any:
    """Record a step as a retriever. In a gold-context run, exchange what it found."""
    stage.kind, stage.input = "retriever", shown(given)
    if key is not None:
        stage.output = shown(output)
    if not has_answered(output, key, given) and (gold := gold_documents(stage)) is not None:
        documents, output = gold, gold if key is None else {**output, key: gold}
    stage.passages = [passage(each) for each in documents]
    return output


def _retrieved_in(stage: Stage) -> bool:
    return any(each.kind == "retriever" and _is_within(each, stage) for each in stage.cell.stages)


def _is_within(inner: Stage | None, outer: Stage) -> bool:
    return inner is not None and (inner is outer or _is_within(inner.parent, outer))


def _blocks(tool: Any) -> bool:
    if is_a(tool, "StructuredTool", "Tool"):
        return tool.coroutine is None
    return inherits(tool, "_arun", "BaseTool")


def _arguments(call: Any) -> Any:
    given = call["args"] if isinstance(call, dict) and call.get("type") == "tool_call" else call
    if isinstance(given, dict):  # a graph's runtime holds its whole config
        given = {name: value for name, value in given.items() if not is_a(value, "ToolRuntime")}
    return shown(given)


class _RecordingTool:
    def invoke(self: Any, input: Any, config: Any = None, **kwargs: Any) -> Any:
        with self.cafe_tap.stage("tool", input=_arguments(input)) as stage:
            output = super().invoke(input, config, **kwargs)  # type: ignore[misc]
            stage.output = shown(output)
            return output

    async def ainvoke(self: Any, input: Any, config: Any = None, **kwargs: Any) -> Any:
        if _blocks(self):
            return await off_loop(self.invoke, input, config, **kwargs)
        with self.cafe_tap.stage("tool", input=_arguments(input)) as stage:
            output = await super().ainvoke(input, config, **kwargs)  # type: ignore[misc]
            stage.output = shown(output)
            return output


def recording_tool(tool: BaseTool, tap: Tap) -> BaseTool:
    twin = tapped(tool, _RecordingTool, tap)
    vars(twin)["metadata"] = tool.metadata  # what it calls would inherit the mark of a tapped run
    return twin
