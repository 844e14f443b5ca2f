"""Launching kernels/precision.cl."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation

import numpy as np

from labkit.devices import Device, open_device
from labkit.devices.discovery import DOUBLE
from labkit.errors import LabError, LaunchError, unknown
from labkit.rounding import ceil_div
from labkit.workloads.lanes import vector_lanes
from labkit.workloads.precision.formats import FORMATS, OPERATIONS, Format, from_words

Number = Decimal | str | float | int


@dataclass(frozen=True)
class Repetition:
    """CHAINS, DEPTH and `rounds` of the kernel, and the least number of work-items."""

    chains: int = 1
    depth: int = 1
    rounds: int = 1
    items: int = 1


class Arithmetic:
    """One operation on pairs of numbers, each given as a row of high and a row of low words."""

    def __init__(
        self,
        device: Device,
        operation: str,
        form: Format,
        a: np.ndarray,
        b: np.ndarray,
        repetition: Repetition,
    ) -> None:
        if form.real is np.float64 and not device.info.limits.double_precision:
            raise LaunchError(f"{device.info.name} has no double precision. Use double-single.")
        lanes, group = vector_lanes(device, form.real), 256 if device.info.kind == "gpu" else 1
        self._device, self._count = device, a.shape[1]
        vectors = ceil_div(self._count, lanes)
        # The kernel's division is b / x, so that a chain of them has no fixed divisor to invert.
        rows = np.vstack([b, a] if operation == "divide" else [a, b])
        operands = np.pad(rows, [(0, 0), (0, vectors * lanes - self._count)], "wrap")
        groups = ceil_div(max(vectors, repetition.items), group)
        self.results = device.empty((2, repetition.chains * groups * group * lanes), form.real)
        self.operations = self.results.shape[1] * repetition.depth * repetition.rounds
        defines = {
            "REAL": "double" if form.real is np.float64 else "float",
            "DOUBLE": form.real is np.float64,
            "WORDS": form.words,
            "LANES": lanes,
            "OPERATION": f"step_{operation}",
            "CHAINS": repetition.chains,
            "DEPTH": repetition.depth,
        }
        self.run = device.build("precision.cl", defines)["arithmetic"].bind(
            groups,
            group,
            device.upload(operands),
            np.int32(vectors),
            np.int32(repetition.rounds),
            form.real(0),
            self.results,
        )

    def words(self) -> np.ndarray:
        return self._device.download(self.results)[:, : self._count]


def calculate(
    operation: str,
    a: Iterable[Number],
    b: Iterable[Number] | None = None,
    *,
    precision: str = "double-double",
    device: Device | str | None = None,
) -> list[Decimal]:
    """add, multiply, divide or sqrt, on the device, for each pair of numbers from `a` and `b`.

    Numbers with more digits than a float are given as strings or Decimals.
    """
    if operation not in OPERATIONS:
        raise unknown("operation", operation, OPERATIONS)
    if precision not in FORMATS:
        raise unknown("precision", precision, FORMATS)
    if (b is None) != (operation == "sqrt"):
        raise LabError("sqrt takes one list of numbers, and the other operations take two.")
    form, first = FORMATS[precision], _decimals(a)
    second = first if b is None else _decimals(b)
    if not 0 < len(first) == len(second):
        raise LabError(f"a has {len(first)} numbers and b {len(second)}; give as many of each.")
    if not isinstance(device, Device):
        device = open_device(device or (DOUBLE if form.real is np.float64 else None))
    words = form.to_words(first), form.to_words(second)
    arithmetic = Arithmetic(device, operation, form, *words, Repetition())
    arithmetic.run()
    results = arithmetic.words()
    if not (finite := np.isfinite(results).all(axis=0)).all():
        at = int(np.argmin(finite))
        given = first[at] if b is None else f"{first[at]}, {second[at]}"
        raise LabError(f"{operation}({given}), at place {at}, has no finite {precision} value.")
    return from_words(results)


def _decimals(values: Iterable[Number]) -> list[Decimal]:
    decimals = []
    for value in [values] if isinstance(values, str) or not np.iterable(values) else values:
        try:
            decimals.append(Decimal(value.item() if isinstance(value, np.generic) else value))
        except (InvalidOperation, TypeError, ValueError) as error:
            raise LabError(f"{value!r} is not a number.") from error
    return decimals
