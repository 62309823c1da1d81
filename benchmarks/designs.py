"""What reduced designs find and save, by simulation under the package's own analysis.

python -m benchmarks.designs [--quick]
"""

import numpy as np
import pandas as pd

import cafe_adapters as ca
from benchmarks.common import command_line
from cafe_adapters.design.layout import lay_out

# The CAFE paper's study: its factors, and the SDs that lme4 finds in its verdicts.
PAPER = [
    ca.Factor("retrieve", range(3)),
    ca.Factor("model", range(3)),
    ca.Factor("final", range(2)),
]
PAPER_SDS = {(): 0.39, ("retrieve",): 0.39, ("model",): 0.19, ("retrieve", "model"): 0.36}
RESIDUAL_SD = 0.32
# For each factor, an effect of its last level that 50 items find about four times in five.
PAPER_EFFECTS = {"retrieve": 0.26, "model": 0.175, "final": 0.061}


def simulate(rng, layout, items, sds, effects):
    """A table of numeric scores. `effects` go to each factor's last level."""
    blocks = layout.blocks or [range(len(layout.configurations))]
    cells = [(item, at) for item in range(items) for at in blocks[item % len(blocks)]]
    item, configuration = np.array(cells).T
    table = pd.DataFrame(layout.configurations).iloc[configuration].reset_index(drop=True)
    table["item"] = item
    score = RESIDUAL_SD * rng.standard_normal(len(table))
    for names, sd in sds.items():
        group = table.groupby(["item", *names]).ngroup().to_numpy()
        score += sd * rng.standard_normal(group.max() + 1)[group]
    for name, effect in effects.items():
        score += effect * (table[name] == table[name].max()).to_numpy()
    return table.assign(score=score)


def analyse(table, scale="numeric", **options):
    factors = list(table.columns[:-2])
    return ca.analyze(table, score="score", item="item", factors=factors, scale=scale, **options)


def main_effect_p(table, scale="numeric"):
    return analyse(table, scale).terms.set_index("term").loc[table.columns[:-2], "p"]


def screening(rng, draws):
    names = list("abcdefg")
    layout = lay_out([ca.Factor(name, [0, 1]) for name in names], design="fractional", items=50)
    sds = {(): 0.39, **{(name,): 0.19 for name in names}}
    effects = {"b": 0.2, "e": -0.2, "g": 0.2}
    print(f"Seven two-level factors, {layout.name}, 50 items, scores 0-2")
    print(f"  configurations: {len(layout.configurations)}   target 16 or fewer")
    found = []
    for _ in range(draws):
        table = simulate(rng, layout, 50, sds, effects)
        table["score"] = np.searchsorted([-0.3, 0.4], table["score"])
        found.append(main_effect_p(table, "ordinal") < 0.05)
    rates = pd.DataFrame(found).mean()
    print(f"  planted effects found: {rates[list(effects)].mean():.1%}   target 80% or more")
    print(f"  false positives: {rates.drop(list(effects)).mean():.1%}   target 3-7%")


def cost_of_precision(rng, layout, items):
    """Each factor's squared standard error times the calls made; lower is better."""
    table = simulate(rng, layout, items, PAPER_SDS, {})
    contrasts = analyse(table).contrasts
    return ((contrasts["high"] - contrasts["low"]) ** 2).groupby(contrasts["factor"]).mean() * len(
        table
    )


def rotation(rng, draws):
    many = 40 * draws

    def rotated(size, items):
        return lay_out(PAPER, design="rotated", items=items, max_cells=size * items)

    def rate(layout, items, effects):
        studies = (simulate(rng, layout, items, PAPER_SDS, effects) for _ in range(draws))
        return pd.DataFrame(main_effect_p(table) < 0.05 for table in studies).mean()

    def line(what, figures, form):
        print(f"  {what:<42}" + "".join(f"{figures[name]:>10{form}}" for name in PAPER_EFFECTS))

    print("Rotated against full, with the paper's variance components")
    line("", {name: name for name in PAPER_EFFECTS}, "")
    full = lay_out(PAPER, items=50)
    base = cost_of_precision(rng, full, many)
    print("  Share of the calls for equal precision   target 50%")
    for size in (9, 6, 3):
        share = cost_of_precision(rng, rotated(size, many), many) / base
        line(f"  {size} of 18 configurations per item", share, ".0%")
    print("  Power   target: the first row's")
    line("  full, 50 items, 900 calls", rate(full, 50, PAPER_EFFECTS), ".0%")
    for size, items in ((9, 50), (9, 60), (6, 75)):
        what = f"  rotated, {items} items, {size * items} calls"
        line(what, rate(rotated(size, items), items, PAPER_EFFECTS), ".0%")
    print("  False positives   target 3-7%")
    line("  rotated, 50 items, 450 calls", rate(rotated(9, 50), 50, {}), ".1%")


def main():
    draws = 30 if command_line(__doc__).parse_args().quick else 500
    rng = np.random.default_rng(0)
    screening(rng, draws)
    rotation(rng, draws)


if __name__ == "__main__":
    main()
