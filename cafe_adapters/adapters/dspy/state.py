"""An optimiser's result as a level.

`Module.load_state` is not used: it replaces each LM with one that has no key or address, and
matches fields by position, which mislabels them between Predict and ChainOfThought.
"""

import copy
import json
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import dspy

from cafe_adapters.adapters.dspy.models import SAMPLING, renamed, sampling
from cafe_adapters.adapters.dspy.parts import Part, Program
from cafe_adapters.errors import FactorError, suggest


def read_state(level: Any) -> dict[str, Any]:
    """What a path, a dict or a compiled program says about each part, by DSPy's name or ours."""
    if isinstance(level, dspy.Module):
        return {
            part.name: _entry(part)
            for part in Program(level).parts.values()
            if part.predictor is not None or isinstance(part.outer, dspy.Retrieve)
        }
    if isinstance(level, str | os.PathLike):
        level = _read_file(Path(level))
    if not isinstance(level, Mapping) or not level.keys() - {"metadata"}:
        raise FactorError(
            "A level of 'state' is None, a compiled program, its dump_state(), or the path of the "
            ".json file that its save() wrote."
        )
    if "demos" in level and "signature" in level:  # a bare Predict saves no name
        return {"": {key: each for key, each in level.items() if key != "metadata"}}
    return {name: entry for name, entry in level.items() if name != "metadata"}


def _entry(part: Part) -> dict[str, Any]:
    if (predictor := part.predictor) is None:
        return part.outer.dump_state()
    held = {name: getattr(predictor, name) for name in ("demos", "fields", "lm")}
    return {**held, "signature": predictor.signature.dump_state()}


def _read_file(path: Path) -> Any:
    if path.suffix != ".json":
        raise FactorError(
            f"The state {str(path)!r} is not a .json file. Pickles can run code, so they are never "
            "loaded: load it yourself, and give the program as the level."
        )
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise FactorError(f"The state {str(path)!r} cannot be read: {error}") from error


def load_state(program: Program, level: Any, lm: Any, *, absent: Collection[str]) -> list[Part]:
    """Put a state into a copy, and return the predictors that it changed.

    Args:
        lm: The model of predictors that have none of their own.
        absent: Stages that the configuration replaces or skips. They take no state.
    """
    by_name = _by_saved_name(program)
    loaded = []
    for name, entry in read_state(level).items():
        part = by_name.get(name)
        path = part.name if part else name.replace("['", ".").replace("[", ".")
        path = path.replace("']", "").replace("]", "")
        if any(f"{path}.".startswith(f"{stage}.") for stage in absent):
            continue
        if part is None:
            raise FactorError(
                f"The state was saved from another program: this one has no predictor {name!r}. "
                + suggest(name, [each.name for each in program.predictors])
            )
        try:
            if part.predictor is None:
                part.outer.k = entry["k"]
            else:
                _load_predictor(part.predictor, entry, lm)
                loaded.append(part)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise FactorError(
                f"The state of {name!r} does not fit this program: {error}"
            ) from error
    return loaded


def _by_saved_name(program: Program) -> dict[str, Part]:
    holders = {
        id(part.layers[-1]): part
        for part in program.parts.values()
        if part.predictor is not None or isinstance(part.outer, dspy.Retrieve)
    }
    saved = {
        name: holders[id(each)]
        for name, each in program.root.named_parameters()
        if id(each) in holders
    }
    ours = {part.name: part for part in holders.values()}
    # The same stage, saved when it was a ChainOfThought.
    as_chain = {f"{name}.predict".lstrip("."): part for name, part in (ours | saved).items()}
    as_plain = {name.removesuffix(".predict"): part for name, part in saved.items()}
    return as_chain | as_plain | ours | saved


def _load_predictor(predictor: Any, entry: Mapping[str, Any], lm: Any) -> None:
    signature = predictor.signature.with_instructions(entry["signature"]["instructions"])
    names, saved = list(signature.fields), entry["signature"]["fields"]
    is_chain = [each["prefix"].startswith("Reasoning:") for each in saved]
    if ("reasoning" in names) != any(is_chain):
        names = [name for name in names if name != "reasoning"]
        saved = [each for each, extra in zip(saved, is_chain, strict=True) if not extra]
    if len(names) != len(saved):
        raise ValueError(f"it has {len(saved)} fields, and the signature has {len(names)}")
    for name, each in zip(names, saved, strict=True):
        texts = {"prefix": each["prefix"], "desc": each["description"]}
        if not texts.items() <= signature.fields[name].json_schema_extra.items():
            signature = signature.with_updated_fields(name, **texts)
    predictor.signature, predictor.demos = signature, list(entry["demos"])
    predictor.fields = copy.deepcopy(entry.get("fields", {}))
    # A fine-tuning optimiser's whole result is the model that it pins.
    pinned, lm = entry.get("lm"), predictor.lm or lm
    if isinstance(pinned, Mapping):
        lm = renamed(lm, pinned["model"]) if lm else dspy.LM(pinned["model"])
        settings = {key: sampling(pinned, key) for key in SAMPLING}
        predictor.lm = lm.copy(max_completion_tokens=None, **settings)
    elif pinned is not None:
        predictor.lm = pinned
