"""What stands in for a stage whose level is `None`."""

from typing import Any

import dspy

from cafe_adapters.adapters.dspy.parts import Part, Program, parameters
from cafe_adapters.adapters.dspy.passages import Texts
from cafe_adapters.errors import FactorError


class Passed(dspy.Prediction):
    """The result of a skipped stage. Reading a field that it lacks stops the study."""

    _knob: str


class Skipped(dspy.Module):
    """A skipped retriever finds nothing. Any other stage hands its input on as its output.

    Args:
        given: The names of the program's own inputs.
    """

    def __init__(self, part: Part, given: list[str]) -> None:
        super().__init__()
        self._knob, self._retrieves = part.name, part.retrieves
        self._positions = tuple(parameters(part.layers[-1]))
        self._sources = {} if part.retrieves else _sources(part, given)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if self._retrieves:
            return Texts()
        inputs = {**dict(zip(self._positions, args, strict=False)), **kwargs}
        passed = Passed(**{name: inputs.get(source, "") for name, source in self._sources.items()})
        passed._knob = self._knob
        return passed

    async def aforward(self, *args: Any, **kwargs: Any) -> Any:
        return Skipped.forward(self, *args, **kwargs)


def _sources(part: Part, given: list[str]) -> dict[str, str]:
    """The input that each output is taken from."""
    inputs, outputs = _fields(part)
    made_earlier = [name for name in inputs if name not in given]
    sources = {}
    for output, kind in outputs.items():
        if output in ("reasoning", "rationale"):
            sources[output] = ""
            continue
        for names in ([output], made_earlier, inputs):
            fitting = [name for name in names if name in inputs and inputs[name] in (kind, None)]
            if len(fitting) == 1:
                sources[output] = fitting[0]
                break
        else:
            raise FactorError(
                f"{part.name!r} cannot be skipped: it is unclear which of its inputs "
                f"({', '.join(inputs)}) would stand in for its output {output!r}. As the level, "
                f"give a function of those inputs that returns dspy.Prediction({output}=...)."
            )
    return sources


def _fields(part: Part) -> tuple[dict[str, Any], dict[str, Any]]:
    """The type of each input and output. Of the user's own module, its last predictor's."""
    signature = signature_of(part)
    if signature is not None:
        inputs = {name: each.annotation for name, each in signature.input_fields.items()}
    else:
        inputs = dict.fromkeys(parameters(part.layers[-1]))
        inner = Program(part.outer).predictors
        signature = signature_of(inner[-1]) if inner else None
    outputs = signature.output_fields if signature else {}
    return inputs, {name: each.annotation for name, each in outputs.items()}


def signature_of(part: Part) -> Any:
    """The signature that the part is called with, if it is one of DSPy's own modules."""
    return getattr(part.layer(dspy.ReAct) or part.predictor, "signature", None)
