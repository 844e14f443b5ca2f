"""Numbers as one or two machine words, and exact decimal arithmetic to judge them by."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from decimal import Context, Decimal

import numpy as np

from labkit.errors import LabError

# Twice the digits of the widest format.
EXACT = Context(prec=64)

OPERATIONS: dict[str, Callable[[Decimal, Decimal], Decimal]] = {
    "add": EXACT.add,
    "multiply": EXACT.multiply,
    "divide": EXACT.divide,
    "sqrt": lambda a, _: EXACT.sqrt(a),
}


@dataclass(frozen=True)
class Format:
    real: type[np.floating]
    words: int

    @property
    def digits(self) -> float:
        """What one correct rounding leaves."""
        return self.words * (np.finfo(self.real).nmant + 1) * math.log10(2)

    def to_words(self, values: Iterable[Decimal]) -> np.ndarray:
        """A row of high words, and one of low words, which a one-word format leaves at zero."""
        columns = []
        for value in values:
            if not (value.is_finite() and abs(value) <= float(np.finfo(self.real).max)):
                raise LabError(f"{value} is not a finite {self.real.__name__}.")
            high = self.real(float(value))
            low = EXACT.subtract(value, Decimal(float(high))) if self.words == 2 else 0
            columns.append((high, float(low)))
        return np.array(columns, self.real).reshape(-1, 2).T


FORMATS = {
    "single": Format(np.float32, 1),
    "double-single": Format(np.float32, 2),
    "double": Format(np.float64, 1),
    "double-double": Format(np.float64, 2),
}


def from_words(words: np.ndarray) -> list[Decimal]:
    return [EXACT.add(Decimal(high), Decimal(low)) for high, low in words.T.tolist()]


def correct_digits(found: Iterable[Decimal], expected: Iterable[Decimal]) -> float:
    """−log₁₀ of the worst relative error."""
    worst = max(
        abs(EXACT.subtract(got, wanted)) / (abs(wanted) or 1)
        for got, wanted in zip(found, expected, strict=True)
    )
    return -float(worst.log10()) if worst else EXACT.prec
