"""The tables of terms and coefficients."""

import math

import numpy as np
import pandas as pd
from scipy import special

from cafe_adapters.analysis.attribution import shares
from cafe_adapters.analysis.fit import Fit
from cafe_adapters.analysis.inference import Inference
from cafe_adapters.analysis.intervals import difference, holm

_TERMS = "term df p p_classical partial_eta_sq p_score f items factors aliases"
_COEFFICIENTS = "term name estimate se low high p se_classical p_classical"


def term_table(inference: Inference) -> pd.DataFrame:
    rows = []
    for term in inference.terms.kept:
        test = inference.test(term)
        size = 0.0 if test.f == 0 else inference.linear.partial_eta_squared(test.null, test.larger)
        factors = tuple(inference.answers.factors[factor] for factor in term.factors)
        tests = test.p, test.p_classical, size, test.p_score, test.f, test.items
        rows.append((term.name, len(term.columns), *tests, factors, tuple(term.aliases)))
    table = pd.DataFrame(rows, columns=_TERMS.split())
    table.insert(3, "p_adjusted", holm(table["p"]))
    table.insert(6, "share", shares(inference))
    table.insert(8, "p_score_adjusted", holm(table["p_score"]))
    return table


def coefficient_table(inference: Inference, fit: Fit) -> pd.DataFrame:
    terms, answers = inference.terms, inference.answers
    rows: list[tuple[object, ...]] = []
    if inference.constant:
        return pd.DataFrame(rows, columns=_COEFFICIENTS.split())
    errors = np.linalg.norm(inference.model.influence, axis=0)
    rounding = 100 * answers.tolerance if answers.scale == "numeric" else 1e-6
    for term in terms.kept:
        for column in term.columns:
            value, classical = float(fit.estimates[column]), float(fit.errors[column])
            value = 0.0 if abs(value) <= rounding else value
            se = 0.0 if errors[column] <= rounding else float(errors[column])
            own = answers.counts[:, terms.matrix[:, column] != 0].any(axis=1).sum()
            items = min(inference.test(term).items, int(own))
            se = se if math.isfinite(value) and items > 1 else math.nan
            found = difference(value, se, items)
            wald = float(2 * special.ndtr(-abs(value) / classical)) if classical else math.nan
            named = term.name, terms.names[column]
            rows.append((*named, value, se, found.low, found.high, found.p, classical, wald))
    return pd.DataFrame(rows, columns=_COEFFICIENTS.split())
