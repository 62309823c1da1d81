"""Configurations as a model matrix, which says what a set of them can estimate."""

from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from cafe_adapters.design.space import OFF, Row

Matrix = NDArray[np.float64]
Terms = dict[str, Matrix]

MAX_INTERACTION_COLUMNS = 200


def main_effects(names: Sequence[str], rows: Sequence[Row]) -> Terms:
    """Helmert contrasts among the levels that occur; zero where a factor does not apply."""
    terms = {}
    for name, levels in zip(names, np.array(rows).T, strict=True):
        present = np.unique(levels[levels != OFF])
        if (count := len(present)) > 1:
            step = np.arange(1, count)
            place = np.searchsorted(present, levels)[:, None]
            contrasts = (place == step) * step - (place < step)
            scale = np.sqrt(count / (step * (step + 1)))
            terms[name] = contrasts * scale * (levels != OFF)[:, None]
    return terms


def interactions(mains: Terms) -> Terms:
    """Two-factor interactions, or none where they are too many to plan for."""
    pairs = list(combinations(mains.items(), 2))
    if sum(a.shape[1] * b.shape[1] for (_, a), (_, b) in pairs) > MAX_INTERACTION_COLUMNS:
        return {}
    return {
        f"{first} × {second}": (a[:, :, None] * b[:, None, :]).reshape(len(a), -1)
        for (first, a), (second, b) in pairs
    }


def with_mean(terms: Iterable[Matrix], rows: int) -> Matrix:
    return np.column_stack([np.ones(rows), *terms])


def basis(matrix: Matrix) -> Matrix:
    """Orthogonal columns of mean square 1 that span the same space."""
    values, vectors = np.linalg.eigh(matrix.T @ matrix / len(matrix))
    kept = values > 1e-9
    return matrix @ (vectors[:, kept] / np.sqrt(values[kept]))


def rank(matrix: Matrix) -> int:
    return int((np.linalg.eigvalsh(matrix.T @ matrix / len(matrix)) > 1e-9).sum())


def entangled(terms: Terms, rows: int) -> list[str]:
    """The terms that cannot be estimated in full beside the mean and the others."""
    matrix = with_mean(terms.values(), rows)
    values, vectors = np.linalg.eigh(matrix.T @ matrix / rows)
    lost = np.abs(vectors[1:, values <= 1e-9]).sum(axis=1) > 1e-6
    owners = [name for name, columns in terms.items() for _ in range(columns.shape[1])]
    return list(dict.fromkeys(name for name, gone in zip(owners, lost, strict=True) if gone))
