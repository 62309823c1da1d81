"""Keeping secrets out of whatever is stored, logged or shown."""

import json
import os
import re
from urllib.parse import quote, quote_plus

MASK = "[redacted]"

_WORDS = (
    r"(?:api[_-]?key|access[_-]?key|secret[_-]?key|subscription[_-]?key|token|secret|password"
    r"|passwd|authorization|credentials?|cookie)"
)
_SECRET_NAME = re.compile(rf"(?:^|[_.-]){_WORDS}$|[_-]key$", re.IGNORECASE)
_SHAPES = re.compile(
    # A URL's user and password, a query value, a bearer token, a named value, a vendor's key.
    r"(?<=://)[^/\s@:]*:[^/\s@]+(?=@)"
    rf"|(?P<query>[?&](?:[\w-]{{0,30}}{_WORDS}|key|sig|signature|auth)=)[^&\s'\"#]+"
    r"|(?P<scheme>\bBearer\s+)[\w.~+/=-]{8,}"
    rf"|(?P<name>{_WORDS}\\?['\"]\s*:\s*\\?['\"]|{_WORDS}=['\"]?)[^'\"\\\s&,]{{6,}}"
    r"|\b(?:sk|gsk|xai|hf)[-_][\w*-]{12,}",
    re.IGNORECASE,
)

_known: tuple[str, ...] = ()


def is_secret_name(name: str) -> bool:
    """Whether a setting, header or variable of this name holds a secret."""
    return _SECRET_NAME.search(name) is not None


def remember(secret: object) -> None:
    """Mask this value wherever it turns up from now on, such as in an echoed error."""
    global _known
    if not isinstance(secret, str):
        return
    secret = re.sub(r"^(?:Bearer|Basic|Token)\s+", "", secret.strip())
    # Placeholders such as "ollama" are ordinary words: masking them would alter answers.
    if len(secret) >= 12 or (len(secret) >= 8 and not secret.isalpha()):
        spellings = {secret, quote(secret, safe=""), quote_plus(secret), json.dumps(secret)[1:-1]}
        _known = tuple(sorted({*_known, *spellings}, key=len, reverse=True))


def remembered() -> tuple[str, ...]:
    """The known secrets, for a worker in another process that must mask them too."""
    return _known


def remember_environment() -> None:
    """Remember every environment variable that is named like a secret."""
    for name, value in os.environ.items():
        if is_secret_name(name):
            remember(value)


def scrub(text: str) -> str:
    """Mask known secrets only. For answers and prompts, which must otherwise stay intact."""
    for secret in _known:
        if secret in text:
            text = text.replace(secret, MASK)
    return text


def redact(text: str) -> str:
    """Mask known secrets and whatever is shaped like one. For errors, URLs and settings."""
    return _SHAPES.sub(
        lambda found: (found["query"] or found["scheme"] or found["name"] or "") + MASK, scrub(text)
    )
