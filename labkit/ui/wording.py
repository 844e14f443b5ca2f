"""Numbers, units and lists as people write them."""

from collections.abc import Iterable
from typing import NamedTuple

_SECONDS = {"s": 1, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}
_PREFIXES = {"T": 1e12, "G": 1e9, "M": 1e6}
_ROUNDS_UP = 0.9995  # at three digits


class Unit(NamedTuple):
    name: str
    size: float = 1  # in the unit that the values are stored in

    def digits(self, value: float) -> str:
        return number(value / self.size, 3)

    def stated(self, value: float) -> str:
        return f"{self.digits(value)}{'' if self.name in ('', '%') else ' '}{self.name}"


def fitting_unit(value: float, unit: str) -> Unit:
    """One in which the value has few digits, such as µs for 0.045 ms."""
    if unit in _SECONDS:
        sizes = {name: seconds / _SECONDS[unit] for name, seconds in _SECONDS.items()}
    else:
        sizes = {f"{prefix} {unit}".strip(): size for prefix, size in _PREFIXES.items()}
    fitting = (Unit(*each) for each in sizes.items() if abs(value) >= _ROUNDS_UP * each[1])
    return next(fitting, Unit(unit))


def stated(value: float, unit: str) -> str:
    return fitting_unit(value, unit).stated(value)


def number(value: float, digits: int = 4) -> str:
    return f"{value:,.0f}" if 1e3 * _ROUNDS_UP <= abs(value) < 1e9 else f"{value:.{digits}g}"


def joined(words: Iterable[str]) -> str:
    """As in "a, b and c"."""
    *most, last = list(words) or [""]
    return f"{', '.join(most)} and {last}" if most else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
