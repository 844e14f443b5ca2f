"""The roofline: the most that a device can do at a given number of flops a byte."""

from dataclasses import dataclass

from labkit.devices.ceilings import Ceilings
from labkit.experiment import Trial


@dataclass(frozen=True)
class Roof:
    bandwidth_gbs: float
    peak_gflops: float

    @property
    def ridge(self) -> float:
        """The flops a byte above which arithmetic is the limit."""
        return self.peak_gflops / self.bandwidth_gbs

    def gflops(self, intensity: float) -> float:
        return min(self.peak_gflops, intensity * self.bandwidth_gbs)


@dataclass(frozen=True)
class Place:
    """One run under its roof."""

    intensity: float  # flops a byte
    gflops: float
    roof: Roof

    @property
    def share(self) -> float:
        return self.gflops / self.roof.gflops(self.intensity)

    @property
    def bound(self) -> str:
        return "memory" if self.intensity < self.roof.ridge else "arithmetic"


def roof_of(ceilings: Ceilings, precision: str = "single") -> Roof:
    double = ceilings.double_gflops if precision == "double" else None
    return Roof(ceilings.bandwidth_gbs, double or ceilings.single_gflops)


def place_of(trial: Trial, ceilings: Ceilings | None) -> Place | None:
    """None unless the trial counted both flops and bytes, on a device with measured ceilings."""
    gflops, bandwidth = trial.metrics.get("gflops"), trial.metrics.get("bandwidth")
    if not (gflops and bandwidth and ceilings):
        return None
    return Place(gflops / bandwidth, gflops, roof_of(ceilings, trial.method.get("roof", "single")))
