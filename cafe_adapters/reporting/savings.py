"""Naming the cheapest and fastest of the best set, where the gap is more than noise."""

import math
from collections.abc import Iterator

from cafe_adapters.analysis.columns import key
from cafe_adapters.analysis.intervals import ALPHA, paired_difference
from cafe_adapters.analysis.wording import percent
from cafe_adapters.reporting.facts import Row, ScoreFacts
from cafe_adapters.reporting.folding import worth_saving


def savings(facts: ScoreFacts) -> Iterator[str]:
    """Against the winner or, if there is none, against the dearest or slowest."""
    picks: dict[str, tuple[Row, dict[str, str]]] = {}
    for name, word in (("cost", "cheapest"), ("latency", "fastest")):
        known = [row for row in facts.best_set if not math.isnan(row[name])]
        if not known or (facts.real and known[0] is not facts.best_set[0]):
            continue
        base = known[0] if facts.real else max(known, key=lambda row: row[name])
        # Among those that are all but equal, noise must not choose the other factors' levels.
        lowest = min(row[name] for row in known)
        near = [row for row in known if row[name] - lowest <= 0.1 * (base[name] - lowest)]
        pick = min(near, key=lambda row: len(_changes(row, base)))
        if _is_real(facts, name, pick, base, len(known)):
            amounts = " against ".join(facts.expense(name, row[name]) for row in (pick, base))
            label = facts.label(pick["levels"], _changes(pick, base))
            _, gains = picks.setdefault(label, (pick, {}))
            gains[word] = f"{percent(1 - pick[name] / base[name])} less {name} ({amounts})"
    for label, (pick, gains) in picks.items():
        yield (
            f"For the {' and '.join(gains)} of the best set, "
            f"{'switch to' if facts.real else 'choose'} {label}: it scores "
            f"{facts.scale.score(pick['mean'])} with {' and '.join(gains.values())}"
            f"{', but expect some loss of quality' * _gives_up_an_effect(facts, pick)}."
        )


def _changes(row: Row, base: Row) -> list[str]:
    return [
        name for name, level in row["levels"].items() if key(level) != key(base["levels"][name])
    ]


def _is_real(facts: ScoreFacts, name: str, pick: Row, base: Row, among: int) -> bool:
    if not worth_saving(name, base[name], pick[name]):
        return False
    dear, cheap = (facts.analysis.expense_by_item(name, row["levels"]) for row in (base, pick))
    gap = paired_difference(dear - cheap)
    # The pair was picked for its gap, so every pair that could have been counts as a test.
    pairs = among - 1 if facts.real else math.comb(among, 2)
    return gap.difference > 0 and gap.p * pairs < ALPHA


def _gives_up_an_effect(facts: ScoreFacts, pick: Row) -> bool:
    """Levels are compared on more answers than configurations, and can show a loss they hide."""
    best = facts.best_set[0]
    return pick["mean"] < best["mean"] and any(
        facts.beats(name, best["levels"][name], pick["levels"][name])
        for name in _changes(pick, best)
    )
