"""Recording the user's named steps and tools. They always run: nothing here is shared."""

from typing import Any

from langchain_core.documents import Document
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool

from cafe_adapters.adapters.langchain.objects import inherits, is_a
from cafe_adapters.adapters.langchain.records import gold_documents, passage, shown
from cafe_adapters.adapters.langchain.taps import Tap, tapped
from cafe_adapters.adapters.langchain.threads import off_loop
from cafe_adapters.execution.cell import Stage


class Step(Runnable[Any, Any]):
    """Times a runnable as one stage."""

    def __init__(self, inner: Runnable, tap: Tap) -> None:
        self.inner, self.tap, self.name = inner, tap, tap.name

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("inner"), name)

    def invoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        with self.tap.stage("step") as stage:
            return _finish(stage, input, self.inner.invoke(input, config, **kwargs))

    async def ainvoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        with self.tap.stage("step") as stage:
            return _finish(stage, input, await self.inner.ainvoke(input, config, **kwargs))


class Skipped(Runnable[Any, Any]):
    """Passes its input on. As a graph's node it updates nothing, which comes to the same."""

    def __init__(self, *, in_graph: bool) -> None:
        self.in_graph = in_graph

    def invoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        return None if self.in_graph else input

    async def ainvoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        return self.invoke(input)


def _finish(stage: Stage, given: Any, output: Any) -> Any:
    documents = isinstance(output, list) and output and isinstance(output[0], Document)
    if documents and isinstance(given, str) and not _retrieved_in(stage):
        # A function from a question to documents is a retriever in all but class.
        stage.kind, stage.input = "retriever", given
        gold = gold_documents(stage)
        output = output if gold is None else gold
        stage.passages = [passage(each) for each in output]
    else:
        stage.output = shown(output)
    return output


def _retrieved_in(stage: Stage) -> bool:
    def within(other: Stage | None) -> bool:
        return other is not None and (other is stage or within(other.parent))

    return any(each.kind == "retriever" and within(each) for each in stage.cell.stages)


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
