"""`precision`: what each extra digit costs."""

from collections.abc import Mapping
from decimal import Decimal
from functools import cache

import numpy as np

from labkit.devices import Device, DeviceInfo
from labkit.devices.discovery import DOUBLE
from labkit.devices.source import kernel_sources
from labkit.experiment import Case, Config, Experiment, Metric, Parameter, Space, Work, Workbench
from labkit.experiment.experiment import backend_parameter
from labkit.workloads.precision.arithmetic import Arithmetic, Repetition
from labkit.workloads.precision.formats import (
    EXACT,
    FORMATS,
    OPERATIONS,
    Format,
    correct_digits,
    from_words,
)

# Odd, or a chain of divisions b / (b / a) would end where it began.
_DEPTH = 33
_SAMPLES = 1024
_DIGITS_LOST_AT_MOST = 1.3
_DIGITS_LOST_IN_A_CHAIN = 2.6


@cache
def _operands(form: Format, cancelling: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Numbers from 1/2 to 2 that fill the format. Cancelling pairs agree to up to 6 digits."""
    random = np.random.default_rng(0)

    def draw() -> list[Decimal]:
        return [EXACT.sqrt(Decimal(square)) for square in random.uniform(0.25, 4, _SAMPLES)]

    a, b = draw(), draw()
    if cancelling:
        for at in range(0, _SAMPLES, 2):
            b[at] = EXACT.subtract(EXACT.scaleb(b[at], -(at % 7)), a[at])
    return form.to_words(a), form.to_words(b)


@cache
def _chain_ends(operation: str, form: Format) -> list[Decimal]:
    a, b = map(from_words, _operands(form))
    step = OPERATIONS[operation]
    if operation == "divide":  # an odd number of x ← a / x, from x = b
        return list(map(step, a, b))
    for _ in range(_DEPTH):
        a = list(map(step, a, b))
    return a


def _digits(device: Device, operation: str, form: Format) -> float:
    a, b = _operands(form, cancelling=operation == "add")
    once = Arithmetic(device, operation, form, a, b, Repetition())
    once.run()
    if not np.isfinite(words := once.words()).all():
        return 0
    return correct_digits(
        from_words(words), map(OPERATIONS[operation], from_words(a), from_words(b))
    )


class PrecisionExperiment(Experiment):
    name = "precision"
    default_device = DOUBLE
    title = "Throughput against correct digits"
    unit = "operations"
    convention = "one flop for each add, multiply, divide or square root, whatever it is made of"
    axes = ("operation", "precision")
    shown = ("digits", "gflops")
    metrics: Mapping[str, Metric] = {
        "digits": Metric("digits", "max", f"correct digits in the worst of {_SAMPLES:,} results")
    }

    def space(self, device: DeviceInfo) -> Space:
        return Space(
            [
                backend_parameter(device),
                Parameter("precision", tuple(FORMATS), None, "one or two floats or doubles"),
                Parameter("operation", tuple(OPERATIONS)),
                Parameter("chains", (1, 2, 4, 8), (4,), "independent numbers in a work-item"),
            ]
        )

    def prepare(self, workbench: Workbench, config: Config) -> Case:
        device, operation, form = (
            workbench.device,
            config["operation"],
            FORMATS[config["precision"]],
        )
        per_unit = 4096 if device.info.kind == "gpu" else 256
        items = device.info.limits.multiprocessors * per_unit
        rounds = (512 if form.words == 1 else 64) // config["chains"]
        repetition = Repetition(config["chains"], _DEPTH, rounds, items)
        chained = Arithmetic(device, operation, form, *_operands(form), repetition)
        digits = _digits(device, operation, form)

        def check() -> str | None:
            if digits < form.digits - _DIGITS_LOST_AT_MOST:
                return f"one {operation} keeps {digits:.1f} of {form.digits:.1f} digits"
            results = device.download(chained.results)
            first = results[:, :_SAMPLES]
            if not (results == first[:, np.arange(results.shape[1]) % _SAMPLES]).all():
                return "work-items with the same operands disagree, or wrote nothing"
            kept = correct_digits(from_words(first), _chain_ends(operation, form))
            if kept < form.digits - _DIGITS_LOST_IN_A_CHAIN:
                return f"{_DEPTH} in a row keep {kept:.1f} of {form.digits:.1f} digits"
            return None

        roof = "double" if form.real is np.float64 else "single"
        return Case(
            chained.run,
            check,
            Work(chained.operations, None, chained.operations, roof),
            poison=lambda: device.fill(chained.results, 0xFF),
            measurements=lambda: {"digits": digits},
        )

    def sources(self) -> Mapping[str, str]:
        return kernel_sources("precision.cl")


EXPERIMENTS = [PrecisionExperiment()]
