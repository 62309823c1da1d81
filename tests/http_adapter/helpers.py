"""Small endpoints and studies for the HTTP adapter's tests."""

import cafe_adapters as ca
from cafe_adapters.execution.cell import CELL, Cell
from tests.server import Response
from tests.studies import study

BODY = {"q": "{{ item.text }}"}


def replying(server, body=None, **response):
    server.script = lambda request: Response({"answer": "a"} if body is None else body, **response)


def endpoint(server, **options):
    return ca.from_http(f"{server.url}/ask", **{"json": BODY, "output": "answer", **options})


def run(system, factors=None, *, concurrency=8, retries=0, **options):
    made = study(system, factors=factors, **options)
    return made.run(concurrency=concurrency, retries=retries, track=False)


def in_cell(system, config=None, item="question", **details):
    """The answer, and the cell that it was recorded in."""
    cell = Cell(**details)
    token = CELL.set(cell)
    try:
        return system(config or {}, item), cell
    finally:
        CELL.reset(token)
