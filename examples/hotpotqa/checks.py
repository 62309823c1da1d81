"""The CAFE paper's checks of a study, worked out from its store."""

import pandas as pd

import cafe_adapters as ca
from cafe_adapters.errors import DataError

DRAWS = 500  # as in the paper
_TESTS = ("", "_classical")  # the item-level test, and the one with only a random intercept


def checks(result: ca.Result) -> str:
    """E2 and E4 as text. E1 is read from the report, and E3 needs people's ratings."""
    sections = {
        "E2: false alarms at the 5% level": false_alarms,
        "E4: split-half stability": stability,
    }
    return "\n\n".join(f"── {title} ──\n{show(result)}" for title, show in sections.items())


def false_alarms(result: ca.Result) -> str:
    """How often each term is called significant in data from which its effect was removed."""
    nulls = {
        kind: result.analysis.permutation_null(kind=kind, draws=DRAWS).set_index("term")
        for kind in ("shuffle", "relabel")
    }
    rates = pd.DataFrame(
        {f"{kind}{test}": null[f"rate{test}"] for kind, null in nulls.items() for test in _TESTS}
    )
    table = rates.reset_index().to_string(index=False, float_format="{:.3f}".format)
    return f"{table}\nShare of {DRAWS} draws of each null."


def stability(result: ca.Result) -> str:
    """Whether two random halves of the questions rank the configurations alike."""
    try:
        halves = result.analysis.split_half(splits=DRAWS)
    except DataError as error:  # too few questions, or nothing to rank
        return str(error)
    return (
        f"Spearman correlation {halves.correlation:.2f} "
        f"({halves.low:.2f} to {halves.high:.2f} in 95% of {halves.splits} splits).\n"
        f"The halves have the same winner in {halves.same_winner:.0%} of them."
    )
