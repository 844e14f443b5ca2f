"""What the compiler gave the main kernel, and the occupancy that follows from it."""

import math

from labkit.devices import Device
from labkit.devices.occupancy import occupancy
from labkit.meters.meter import Readings, Subject


class ResourceMeter:
    name, gives, metric = "resources", "", "registers"

    def __init__(self, device: Device) -> None:
        self._limits = device.info.limits

    @staticmethod
    def applies(subject: Subject) -> bool:
        return subject.device.info.nvidia

    def measure(self, subject: Subject, readings: Readings) -> None:
        if (main := subject.main) and (used := main.kernel.resources()):
            shared = used.shared_bytes + main.dynamic_bytes
            readings.metrics |= {
                "registers": used.registers,
                "spill_bytes": used.spill_bytes,
                "shared_bytes": shared,
                "occupancy": occupancy(self._limits, math.prod(main.block), used.registers, shared),
            }
