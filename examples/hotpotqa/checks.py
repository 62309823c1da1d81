"""The report of a stored study, followed by the paper's checks of it."""

import cafe_adapters as ca


def report(result: ca.Result) -> str:
    return result.report()
