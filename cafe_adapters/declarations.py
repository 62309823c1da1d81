"""What classes and type hints declare. Frameworks turn it into prompts, tools and defaults."""

import contextlib
import typing
from enum import Enum
from typing import Any


def declared_by(cls: Any) -> Any:
    """The fields of a pydantic model, a `TypedDict`, a dataclass or an enum. Otherwise `None`."""
    if isinstance(fields := getattr(cls, "model_fields", None), dict):
        settings = {
            name: [place, each.annotation, each.default_factory, _options(each)]
            for place, (name, each) in enumerate(fields.items())
        }
        return [cls.__doc__, settings, cls.model_config]
    if issubclass(cls, Enum):
        return [cls.__doc__, [[each.name, each.value] for each in cls]]
    if hasattr(cls, "__dataclass_fields__"):
        # Without a docstring it is given its signature, which can hold addresses.
        written = None if str(cls.__doc__).startswith(f"{cls.__name__}(") else cls.__doc__
        return [written, hints_of(cls)]
    if hasattr(cls, "__required_keys__"):
        return [cls.__doc__, hints_of(cls), cls.__required_keys__]
    return None


def _options(field: Any) -> dict[str, Any]:
    """Its description, default, limits and so on. The printed type could hold addresses."""
    return {name: each for name, each in field.__repr_args__() if name != "annotation"}


def hints_of(owner: Any) -> list[Any]:
    """Each name with its type, in order."""
    hints = owner.__annotations__
    with contextlib.suppress(Exception):  # a hint in quotes is code, and may name what is not there
        hints = typing.get_type_hints(owner, include_extras=True)
    return list(hints.items())


def parts_of_hint(value: Any) -> list[Any] | None:
    """What `list[Item]`, `Literal["a"]` or `Annotated[str, "Why"]` is made of."""
    if isinstance(value, typing.ForwardRef):
        return [value.__forward_arg__]
    origin = typing.get_origin(value)
    return origin and [getattr(origin, "__name__", None), *typing.get_args(value)]
