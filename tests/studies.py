"""Small studies for tests of the core."""

import cafe_adapters as ca


def questions(count):
    return [{"id": f"q{n}", "text": f"question {n}", "reference": f"a{n}"} for n in range(count)]


def correct(config, item):
    return item["reference"]


def study(system=correct, *, items=4, **options):
    defaults = {"factors": {"k": [1, 2]}, "judge": ca.metrics.exact_match}
    return ca.Study("test", system=system, **{"dataset": questions(items), **defaults, **options})


def asking(server, **options):
    """A system that puts the question to the server, under the model named by the factor `k`."""

    async def run(config, item):
        model = str(config.get("k"))
        return await ca.complete(model, item["text"], base_url=server.base_url, **options)

    return run
