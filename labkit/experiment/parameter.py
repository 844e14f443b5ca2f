"""A parameter, and the matching of what users type against its values."""

import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.errors import LabError, unknown
from labkit.files.printable import printable

Value = bool | int | float | str
Config = Mapping[str, Any]
Selection = Mapping[str, Any]  # for some parameters, one value or several

_SHOWN_VALUES = 12


@dataclass(frozen=True)
class Parameter:
    """`swept` is what a sweep takes unless told otherwise; by default, all that is allowed.

    It may be a function, whose arguments name earlier parameters or the space's quantities. That
    keeps a huge product of values from being listed only to be filtered. It should return at least
    one value, and leave it to a constraint to say why none is valid.
    """

    name: str
    allowed: Sequence[Value]  # a tuple, or a range of whole numbers
    swept: Sequence[Value] | Callable[..., Iterable[Value]] | None = None
    description: str = ""
    stops: Sequence[Value] | None = None  # what a slider offers, where `allowed` is too much
    follows: bool = False  # moves by itself to keep a configuration valid, as a grid does
    setup: bool = False  # changing it is slow (new inputs, a new build), so sweeps group by it

    def parse(self, given: object) -> Value:
        value = match(given, self.allowed)
        if value is None:
            raise LabError(
                f"{self.name}={given} is not allowed; {self.name} takes {listed(self.allowed)}."
            )
        return value


def plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def several(given: object) -> list[Any]:
    """One value or many, as a list."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        return [plain(value) for value in given]
    return [plain(given)]


def match(given: object, values: Sequence[Value]) -> Value | None:
    """The one of `values` that `given` spells: 64 for "64" or 64.0, "tuned" for "Tuned"."""
    text = str(given).strip()
    try:
        number: float | None = int(text) if text.isdecimal() else float(text)
    except ValueError:
        number = None
    if isinstance(values, range):
        whole = number is not None and number % 1 == 0
        return int(number or 0) if whole and int(number or 0) in values else None
    exact = (value for value in values if str(value) == text)
    loose = (value for value in values if value == number or str(value).lower() == text.lower())
    return next(exact, next(loose, None))


def listed(values: Sequence[Value]) -> str:
    if isinstance(values, range) and len(values) > _SHOWN_VALUES:
        step = f" in steps of {values.step}" if values.step != 1 else ""
        return f"whole numbers from {values[0]:,} to {values[-1]:,}{step}"
    more = ", …" if len(values) > _SHOWN_VALUES else ""
    return ", ".join(map(str, values[:_SHOWN_VALUES])) + more


def check_names(selection: Selection, names: Sequence[str]) -> None:
    if not isinstance(selection, Mapping):
        raise LabError(f"parameters go in a mapping, such as {{'size': 64}}, not {selection!r}.")
    for name in selection:
        if name not in names:
            raise unknown("parameter", name, names)


def spelled(config: Config) -> str:
    """As the command line takes it."""
    return " ".join(shlex.quote(printable(f"{name}={value}")) for name, value in config.items())
