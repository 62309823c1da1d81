"""The plots of configurations, which must read as well with 200 of them as with 2."""

import math
from functools import partial

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cafe_adapters.reporting import canvas
from cafe_adapters.reporting.canvas import ORANGE, dot, name_axis, write
from cafe_adapters.reporting.facts import Row, ScoreFacts

_MOST_NAMED = 32
_MOST_NUMBERED = 12
_NAME = canvas.LONGEST_LABEL - len(" (#999)")


def score_axis(axis: Axis, facts: ScoreFacts, *, named: bool = True, suffix: str = "") -> None:
    name = facts.run.rubric.name if facts.run and facts.run.rubric else "Score"
    show = "{:z.4g}".format
    name_axis(
        axis,
        (canvas.fit(name, 30) + suffix) * named,
        (lambda value: f"{show(round(100 * value, 6))}%") if facts.scale.is_rate else show,
    )


def ranking(facts: ScoreFacts) -> Figure | None:
    found = [row for row in facts.ranking.rows if row["eligible"]]
    if len(found) < 2 or not facts.can_ship:
        return None
    if len(found) > _MOST_NAMED:
        figure, [ax] = canvas.xy_chart(f"All {len(found):,} configurations, best first")
        score_axis(ax.yaxis, facts)
        name_axis(ax.xaxis, "Rank (# in the table). Lines are 95% intervals.")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        ax.set_xlim(0.1, found[-1]["rank"] + 1)
    else:
        factors = [name for name in facts.analysis.factors if name not in facts.ranking.left_out]
        names = [
            _joined([facts.brief(name, row["levels"][name]) for name in factors], _NAME)
            + f" (#{row['rank']})"
            for row in found
        ]
        title = f"Ranking by {_joined(list(map(facts.brief_factor, factors)), 48)}"
        figure, [ax] = canvas.row_chart(title, names)
        score_axis(ax.xaxis, facts, suffix=", with its 95% interval")
    entries = []
    for label, (member, predicted) in {
        "best set": (True, False),
        "best set, predicted": (True, True),
        "others": (False, False),
        "predicted": (False, True),
    }.items():
        kind = member, predicted
        at = [at for at, row in enumerate(found) if (row["in_best_set"], row["predicted"]) == kind]
        if at:
            own, style = [found[each] for each in at], dot(member, "D" if predicted else "o")
            if len(found) > _MOST_NAMED:
                entries.append((_upright(ax, own, style), label))
            else:
                entries.append((canvas.intervals(ax, at, own, "mean", **style), label))
    canvas.legend(ax, entries, across=True)
    return figure


def _joined(parts: list[str], columns: int) -> str:
    return canvas.fit(" · ".join(canvas.fit_together(parts, columns - 3 * len(parts) + 3)), columns)


def _upright(ax: Axes, found: list[Row], style: Row) -> object:
    ranks, lows, highs = ([row[name] for row in found] for name in ("rank", "low", "high"))
    ax.vlines(ranks, lows, highs, color=style["color"], linewidth=0.8, alpha=0.5)
    means = [row["mean"] for row in found]
    return ax.plot(ranks, means, linestyle="", **{**style, "markersize": 3})[0]


def pareto(facts: ScoreFacts) -> Figure | None:
    ranked = [row for row in facts.ranking.rows if row["eligible"]]
    known = {n: [row for row in ranked if not math.isnan(row[n])] for n in ("cost", "latency")}
    panels = {n: found for n, found in known.items() if len({row[n] for row in found}) > 1}
    if not panels or not facts.can_ship:
        return None
    title = f"Score against {' and '.join(panels)}: top left is best"
    figure, axes = canvas.xy_chart(title, len(panels))
    entries = {}
    for ax, (name, found) in zip(axes, panels.items(), strict=True):
        front = _front(found, name)
        xs, ys = [row[name] for row in front], [row["mean"] for row in front]
        [entries["frontier"]] = ax.step(xs, ys, where="post", color=ORANGE, linewidth=1.2)
        for member, label in ((False, "others"), (True, "best set")):
            if own := [row for row in found if row["in_best_set"] == member]:
                xs, ys = [row[name] for row in own], [row["mean"] for row in own]
                style = dot(member, size=6 if len(found) <= _MOST_NAMED else 4)
                [entries[label]] = ax.plot(xs, ys, linestyle="", **style)
        # From zero, so that noise in a timing does not look like a difference.
        widest = max(row[name] for row in found)
        ax.set_xlim(-0.07 * widest, 1.06 * widest)
        ax.margins(y=0.1)
        _number(ax, front, name)
        name_axis(ax.xaxis, f"Mean {name} per answer; # is the rank", partial(_tick, facts, name))
        score_axis(ax.yaxis, facts, named=ax is axes[0])
    canvas.legend(axes[-1], [(line, label) for label, line in entries.items()], across=True)
    return figure


def _tick(facts: ScoreFacts, name: str, value: float) -> str:
    unit = {"cost": "${}", "latency": "{} s"}[name] if facts.run else "{}"
    return unit.format(f"{value:z.9f}".rstrip("0").rstrip("."))


def _front(found: list[Row], name: str) -> list[Row]:
    """Those within the budget that score higher than all that take less of `name`."""
    front: list[Row] = []
    for row in sorted(found, key=lambda row: (row[name], row["rank"])):
        if row["within_budget"] and (not front or row["mean"] > front[-1]["mean"] + 1e-12):
            front.append(row)
    return front


def _number(ax: Axes, front: list[Row], name: str) -> None:
    """Label the frontier from the top, leaving out what would overprint."""
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    placed: list[Row] = []
    for row in reversed(front):
        if len(placed) < _MOST_NUMBERED and all(
            abs(row[name] - other[name]) > 0.08 * (right - left)
            or abs(row["mean"] - other["mean"]) > 0.06 * (top - bottom)
            for other in placed
        ):
            placed.append(row)
            write(ax, f"#{row['rank']}", (row[name], row["mean"]), (-2, 7), ha="right", size=8)
