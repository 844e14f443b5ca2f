"""Settings that may depend on the configuration."""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from labkit.custom.expressions import Expression
from labkit.errors import LabError, unknown
from labkit.experiment import Config
from labkit.experiment.table import argument_names

_expression = lru_cache(1024)(Expression)


@dataclass(frozen=True)
class Formula:
    """A constant, an expression as text, a function of named parameters, or a tuple of these."""

    given: Any
    names: tuple[str, ...]
    literal: bool = False  # its text is a value, and no expression

    @classmethod
    def of(cls, given: Any, parameters: Sequence[str], what: str) -> "Formula":
        try:
            names = tuple(dict.fromkeys(_names(given)))
            for name in names:
                if name not in parameters:
                    raise unknown("parameter", name, parameters)
        except LabError as error:
            raise LabError(f"in {what}: {error}") from None
        return cls(given, names)

    def at(self, config: Config) -> Any:
        return self.given if self.literal else _value(self.given, config)

    @property
    def __signature__(self) -> inspect.Signature:
        """A space reads this to learn which parameters to pass."""
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return inspect.Signature([inspect.Parameter(name, kind) for name in self.names])

    def __call__(self, *values: Any) -> Any:
        return self.at(dict(zip(self.names, values, strict=True)))


def _names(given: Any) -> Iterator[str]:
    if isinstance(given, str):
        yield from _expression(given).names
    elif callable(given):
        yield from argument_names(given)
    elif isinstance(given, tuple | list):
        for part in given:
            yield from _names(part)


def _value(given: Any, config: Config) -> Any:
    if isinstance(given, str):
        return config[given] if given in config else _expression(given).at(config)
    if callable(given):
        given = given(*(config[name] for name in argument_names(given)))
        return tuple(given) if isinstance(given, list) else given
    return (
        tuple(_value(part, config) for part in given) if isinstance(given, tuple | list) else given
    )
