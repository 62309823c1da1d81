"""What every engine returns for the full model."""

from dataclasses import dataclass

from cafe_adapters.analysis.intervals import Floats


@dataclass(frozen=True)
class Fit:
    """A fitted random-intercept model.

    Attributes:
        estimates: One per column of the model matrix; infinite where scores are separated.
        errors: Their model-based standard errors.
        intercepts: The thresholds of an ordinal model, or else the one intercept.
        item_sd: The SD of the random intercept.
        log_likelihood: Restricted (REML) for the linear model.
    """

    estimates: Floats
    errors: Floats
    intercepts: Floats
    item_sd: float
    log_likelihood: float
