"""Choosing factors for a study that names none."""

from typing import TYPE_CHECKING

from cafe_adapters.design.factors import Factor

if TYPE_CHECKING:
    from collections.abc import Mapping

    from cafe_adapters.adapters.system import Knob

MAX_DERIVED_CONFIGURATIONS = 24

# What the user declared comes first, then what usually moves quality most.
_PRIORITY = ("alternative", "technique", "model", "k", "demos", "module", "temperature")


def derive_factors(knobs: "Mapping[str, Knob]") -> tuple[list[Factor], list[str]]:
    """A bounded set of factors, and sentences on what was chosen and what was left out."""

    def priority(name: str) -> int:
        kind = knobs[name].kind
        return _PRIORITY.index(kind) if kind in _PRIORITY else len(_PRIORITY)

    chosen: list[Factor] = []
    size = 1
    left_out: dict[str, list[str]] = {}
    for name in sorted(knobs, key=priority):
        levels = knobs[name].levels
        if len(levels) < 2 or not knobs[name].derived:
            left_out.setdefault("give levels in `factors` to vary them", []).append(name)
        elif chosen and size * len(levels) > MAX_DERIVED_CONFIGURATIONS:
            reason = f"to stay within {MAX_DERIVED_CONFIGURATIONS} configurations"
            left_out.setdefault(reason, []).append(name)
        else:
            chosen.append(Factor(name, levels))
            size *= len(levels)
    listed = "; ".join(f"{f.name} ({', '.join(map(str, f.labels))})" for f in chosen)
    notes = [f"Derived factors: {listed or 'none'}."]
    notes += [f"Left out, {why}: {', '.join(names)}." for why, names in left_out.items()]
    return chosen, notes
