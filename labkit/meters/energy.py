"""The energy of a run, from the board's own counter through NVML."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from labkit.devices import Device
from labkit.devices.load import nvml_board
from labkit.errors import LabError
from labkit.meters.meter import Gather, Readings, Subject, alone

# The counter moves only every 20 to 100 ms, so a short kernel is repeated between two of its steps.
_SETTLE_S = 0.15
_WINDOW_S = 0.4
_STALLED_S = 3.0
_BATCH_MS = 4.0


@dataclass(frozen=True)
class Energy:
    joules: float  # of one run
    watts: float


class EnergyMeter:
    name = gives = metric = "energy"

    def __init__(self, device: Device) -> None:
        self._device = device
        self._nvml, self._board = nvml_board(device)
        try:
            self._joules()
        except self._nvml.NVMLError as error:
            raise LabError(
                f"NVML gives no energy counter ({error}). Cards before Volta lack it."
            ) from error

    @staticmethod
    def applies(subject: Subject) -> bool:
        return subject.settings.energy

    def measure(self, subject: Subject, readings: Readings) -> None:
        def run() -> None:
            if subject.reset:
                subject.reset()
            subject.run()

        energy = self.read(run, readings.metrics["time"], subject.gathered)
        readings.metrics |= {"energy": energy.joules, "power": energy.watts}
        if "gflops" in readings.metrics:
            readings.metrics["gflops_per_watt"] = readings.metrics["gflops"] / energy.watts

    def _joules(self) -> float:
        return float(self._nvml.nvmlDeviceGetTotalEnergyConsumption(self._board)) / 1e3

    def read(self, run: Callable[[], object], run_ms: float, gathered: Gather = alone) -> Energy:
        """The whole board's mean power while `run` repeats, times the run's own duration."""
        batch = max(1, int(_BATCH_MS / (max(gathered(run_ms)) + 0.005)))

        def next_step(not_before: float) -> tuple[float, float]:
            seen, step = self._joules(), None
            while all(gathered(time.perf_counter() < not_before + _STALLED_S + 2e-3 * run_ms)):
                for _ in range(batch):
                    run()
                # Read while the batch runs, so that the GPU does not idle through the call.
                joules, now = self._joules(), time.perf_counter()
                self._device.synchronize()
                if joules != seen and now >= not_before:
                    step = step or (joules, now)
                if all(gathered(step is not None)) and step:
                    return step
                seen = joules
            raise LabError("NVML's energy counter does not move.")

        first_joules, start = next_step(time.perf_counter() + _SETTLE_S)
        last_joules, end = next_step(start + _WINDOW_S)
        watts = (last_joules - first_joules) / (end - start)
        return Energy(watts * run_ms / 1e3, watts)
