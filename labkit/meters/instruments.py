"""A device's meters, each set up when first needed."""

from collections.abc import Callable
from functools import cached_property

from labkit.devices import Device
from labkit.errors import LabError
from labkit.meters.counters import Counters
from labkit.meters.energy import EnergyMeter
from labkit.meters.timing import Timer
from labkit.meters.trace import Tracer, trace_problem


class Instruments:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.timer = Timer(device)

    @cached_property
    def tracer(self) -> Tracer:
        if problem := trace_problem(self.device.info):
            raise LabError(problem)
        return Tracer(self.device)

    @cached_property
    def counters(self) -> Counters:
        return Counters(self.device)

    @cached_property
    def energy(self) -> EnergyMeter:
        return EnergyMeter(self.device)

    def problem(self, meter: str) -> str | None:
        """Try the meter named trace, counters or energy, and say why it does not work."""
        set_up: dict[str, Callable[[], object]] = {
            "trace": lambda: self.tracer,
            "counters": lambda: self.counters,
            "energy": lambda: self.energy,
        }
        try:
            set_up[meter]()
        except LabError as error:
            return str(error)
        return None
