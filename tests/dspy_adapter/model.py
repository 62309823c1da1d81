"""A scripted model that answers whatever fields DSPy asks for, in whichever format."""

import json
import re
import zlib

import dspy

import cafe_adapters as ca
from cafe_adapters.execution.cell import CELL, Cell
from cafe_adapters.execution.loop import as_async, block_on
from tests.server import Response


def lm(server, name="small", **options):
    options = {"model_type": "chat", "api_base": server.base_url, "api_key": "k", **options}
    return dspy.LM(f"openai/{name}", **options)


def system_text(request):
    return request.json["messages"][0]["content"]


def last_text(request):
    return request.json["messages"][-1]["content"]


def output_fields(request):
    section = system_text(request).partition("Your output fields are:")[2]
    return dict(re.findall(r"^\d+\. `(\w+)` \((.*?)\):", section, re.MULTILINE))


def format_of(request):
    if "Outputs will be a JSON object" in system_text(request):
        return "JSONAdapter"
    return "ChatAdapter" if "[[ ## " in system_text(request) else "XMLAdapter"


def demos_in(request):
    return sum(message["role"] == "assistant" for message in request.json["messages"])


def reply(request, **values):
    """A reply that depends on the model and the prompt alone, unless `values` says otherwise."""
    if request.json.get("tools"):
        return _use_tool(request)
    stamp = f"{request.json['model']}-{zlib.crc32(request.prompt.encode()):08x}"
    if not (fields := output_fields(request)):
        return stamp
    values = {name: values.get(name, stamp) for name in fields}
    if format_of(request) == "JSONAdapter":
        return json.dumps(values)
    if format_of(request) == "ChatAdapter":
        return "".join(f"[[ ## {name} ## ]]\n{value}\n\n" for name, value in values.items())
    return "".join(f"<{name}>\n{value}\n</{name}>\n" for name, value in values.items())


def _use_tool(request):
    """Call the first tool once, then submit its result."""
    results = [each["content"] for each in request.json["messages"] if each["role"] == "tool"]
    tool = request.json["tools"][-1 if results else 0]["function"]
    arguments = {tool["parameters"]["required"][0]: results[-1] if results else "cats"}
    call = {"name": tool["name"], "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"id": "call", "type": "function", "function": call}]}


def failing(status, times, script=reply):
    """A script whose first replies are errors."""
    left = iter(range(times))

    def fail_first(request):
        if next(left, None) is None:
            return script(request)
        return Response({"error": {"message": "busy"}}, status, {"Retry-After": "0"})

    return fail_first


def questions(count):
    return [{"id": f"q{n}", "text": f"question {n}", "reference": "yes"} for n in range(count)]


def study(program, factors, *, items=2, **options):
    system = program if isinstance(program, ca.System) else ca.from_dspy(program)
    options = {"dataset": questions(items), "judge": ca.metrics.exact_match, **options}
    return ca.Study("test", system=system, factors=factors, **options)


def run(program, factors, *, concurrency=8, **options):
    return study(program, factors, **options).run(concurrency=concurrency, track=False)


def answer(program, config=None, item="cats", **cell):
    """One answer, and the cell that it was given in."""
    system = program if isinstance(program, ca.System) else ca.from_dspy(program)
    made = Cell(**cell)
    token = CELL.set(made)
    try:
        variant = as_async(system.variant(config or {}))
        item = {"id": "1", "text": item} if isinstance(item, str) else item
        return block_on(variant(item)), made
    finally:
        CELL.reset(token)
