"""Whole-number division that rounds up."""

from typing import Any


def ceil_div(amount: Any, unit: Any) -> Any:
    """How many units it takes to cover an amount. Either may be an array."""
    return -(-amount // unit)


def round_up(amount: int, unit: int) -> int:
    """The first multiple of `unit` that is at least `amount`."""
    return ceil_div(amount, unit) * unit
