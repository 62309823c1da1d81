"""D-optimal fractions, for any numbers of levels, nesting and exclusions."""

import numpy as np

from cafe_adapters.design.coding import Matrix, basis

_POOL = 4_000
_WORK = 150_000_000


def choose_runs(mains: Matrix, pairs: Matrix, runs: int, seed: int) -> list[int]:
    """The rows that best estimate the model. Row 0, the baseline, is always among them.

    Where the runs are too few for the interactions (`pairs`), those get a tight prior
    (DuMouchel and Jones, 1994): main effects decide, and ties go to the least aliased design.
    """
    rng = np.random.default_rng(seed)
    primary = basis(mains)
    secondary = basis(pairs - primary @ (primary.T @ pairs) / len(pairs))
    model = np.column_stack([primary, secondary])
    prior = np.full(model.shape[1], 1e-4)
    if runs < model.shape[1]:
        prior[primary.shape[1] :] = 20 * runs
    size = min(len(model), max(_POOL, 2 * runs))
    starts = int(np.clip(_WORK // (runs * (size * model.shape[1] + 50_000)), 1, 40))
    best, best_value = [], -np.inf
    for _ in range(starts):
        pool = np.concatenate([[0], 1 + rng.permutation(len(model) - 1)[: size - 1]])
        chosen = pool[_exchange(model[pool], prior, runs)]
        value = np.linalg.slogdet(model[chosen].T @ model[chosen] + np.diag(prior))[1]
        if value > best_value + 1e-6:
            best, best_value = sorted(chosen.tolist()), value
    return best


def efficiency(mains: Matrix, chosen: list[int]) -> float:
    """The D-efficiency of some rows for main effects, per run, against all the rows."""
    model = basis(mains)[chosen]
    return float(np.exp(np.linalg.slogdet(model.T @ model / len(model))[1] / model.shape[1]))


def _exchange(model: Matrix, prior: Matrix, runs: int) -> list[int]:
    """Fedorov's exchange, from the first rows: swap a run for an unused row while that helps."""
    chosen = list(range(runs))
    for _ in range(20):
        inverse = np.linalg.inv(model[chosen].T @ model[chosen] + np.diag(prior))
        leverage = ((model @ inverse) * model).sum(axis=1)
        before = list(chosen)
        for slot, old in enumerate(before[1:], 1):
            cross = model @ (inverse @ model[old])
            gain = (1 + leverage) * (1 - leverage[old]) + cross**2
            gain[chosen] = 0
            # Ties go to the first row, so that rounding error cannot change the design.
            new = int(np.argmax(gain >= gain.max() * (1 - 1e-6)))
            if gain[new] < 1 + 1e-5:
                continue
            chosen[slot] = new
            for row, sign in ((new, 1), (old, -1)):
                direction = inverse @ model[row]
                weight = sign / (1 + sign * model[row] @ direction)
                inverse -= weight * np.outer(direction, direction)
                leverage -= weight * (model @ direction) ** 2
        if chosen == before:
            break
    return chosen
