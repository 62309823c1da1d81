"""DSPy's settings, read and overridden without touching the global ones."""

from typing import Any

import dspy
from dspy.dsp.utils.settings import main_thread_config, thread_local_overrides
from dspy.dsp.utils.utils import dotdict

in_force = thread_local_overrides.get
"""The settings of the current context, as a dict."""


class Using:
    """`dspy.context` for use inside another, at a fraction of its cost."""

    __slots__ = ("_settings", "_token")

    def __init__(self, **settings: Any) -> None:
        self._settings = settings

    def __enter__(self) -> None:
        self._token = thread_local_overrides.set(dotdict(in_force(), **self._settings))

    def __exit__(self, *error: object) -> None:
        thread_local_overrides.reset(self._token)


def overridden() -> dict[str, Any]:
    """The settings that an enclosing `dspy.context` has changed."""
    return {
        name: value
        for name, value in dspy.settings.copy().items()
        if value is not main_thread_config.get(name)
    }


class Ambient:
    """The settings that a program runs under.

    Those of a `dspy.context` around `from_dspy` are kept. The rest are read when they are needed,
    as the program itself would read them, and travel with the system when it is pickled.
    """

    def __init__(self) -> None:
        self._kept = overridden()

    def read(self) -> dict[str, Any]:
        return {**dspy.settings.copy(), **self._kept}

    def __getstate__(self) -> dict[str, Any]:
        local = ("trace", "callbacks", "caller_modules", "usage_tracker", "send_stream")
        return {"_kept": {name: each for name, each in self.read().items() if name not in local}}
