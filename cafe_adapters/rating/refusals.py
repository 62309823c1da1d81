"""Telling a refusal from an attempt, where no judge has rated abstention."""

import re
from collections.abc import Callable

from cafe_adapters.errors import InputError

Refusal = str | re.Pattern[str] | Callable[[str], bool]

_NOT = r"(?:not|n['’]t)"
_SOURCE = r"(?:context|passages?|documents?|text|sources?|articles?|information)"
_DECLINES = re.compile(
    "|".join(
        [
            r"^\W*(?:unknown|n/a|no answer)?\W*$",
            r"\b(?:unanswerable|not answerable)\b",
            rf"\bI do ?{_NOT} (?:know|have (?:\w+ ){{0,2}}(?:information|context|answer))\b",
            r"\bI(?: can['’]t| can ?not| could ?n['’o]t|(?: am|['’]m) (?:unable|not able) to)"
            r" (?:answer|find|determine|tell|say)\b",
            r"\b(?:can['’]t|can ?not) be (?:answered|determined)\b",
            r"\b(?:no|not enough|insufficient) (?:relevant )?information\b",
            rf"\b{_SOURCE} (?:provided )?do(?:es)? ?{_NOT} "
            r"(?:say|state|mention|contain|specify|provide|include|answer)\b",
            rf"{_NOT} (?:\w+ )?in the (?:given |provided )?{_SOURCE}\b",
        ]
    ),
    re.IGNORECASE,
)
_OPENING = 300


def refusal_test(refusal: Refusal | None) -> Callable[[str], bool]:
    """Whether an answer declines: by the user's function or pattern, or else by English phrases."""
    if refusal is None:
        return _declines
    if callable(refusal):
        return refusal
    try:
        pattern = refusal if isinstance(refusal, re.Pattern) else re.compile(refusal, re.IGNORECASE)
    except (re.error, TypeError) as error:
        raise InputError(
            f"`refusal` is a regular expression or a function of the answer: {error}."
        ) from error
    return lambda answer: pattern.search(answer) is not None


def _declines(answer: str) -> bool:
    """Only the first sentence counts, since a caveat after an answer is no refusal."""
    opening = re.sub(r"(?i)^(?:I(?: am|['’]m) )?sorry\W*", "", answer.strip()[:_OPENING])
    return _DECLINES.search(re.split(r"(?<=[.!?])\s", opening)[0]) is not None
