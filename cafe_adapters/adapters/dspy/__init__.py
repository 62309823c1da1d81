"""DSPy programs as systems.

`graph` walks and copies a program, `parts` names what it finds, and `knobs` says what can vary.
`edits` puts a configuration into a copy. `variant` runs that copy once per cell, with the hooks
of `predictors`, `retrievers` and `calls` around its calls.
"""

from cafe_adapters.errors import require

require("dspy", extra="dspy", feature="from_dspy")

from cafe_adapters.adapters.dspy.system import from_dspy  # noqa: E402

__all__ = ["from_dspy"]
