"""sm_efficiency from time stamps that the kernel's own blocks write. It needs no permission."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from labkit.devices import Array, Device, DeviceInfo, Launch
from labkit.errors import LabError
from labkit.meters.meter import Gather, Readings, Settings, Subject, alone
from labkit.meters.stamps import add_stamps
from labkit.meters.timeline import Timeline, timeline
from labkit.rounding import ceil_div

MOST_BLOCKS = 2**26  # 1.6 GB of records
_LEAST_TICKS, _MOST_RUNS = 20, 500
_GROUP = 256
_MOST_BINS = 2**15


def trace_problem(info: DeviceInfo) -> str | None:
    if info.nvidia:
        return None
    if info.kind == "cpu":
        return "a CPU has no streaming multiprocessors. Run on an NVIDIA GPU, or open a recording."
    return "it is read from registers that only NVIDIA GPUs have."


class BusyTime:
    """Sums SMs' busy time over launches, on the device."""

    def __init__(self, device: Device, sm_numbers: int) -> None:
        self._device, self._sm_numbers = device, sm_numbers
        self._program = device.build("trace.cl")
        self._totals = device.zeros(4, np.uint64)
        self._bins = device.zeros(2 * sm_numbers * _MOST_BINS, np.uint64)

    def add(self, records: Array, blocks: int) -> None:
        program, totals, count = self._program, self._totals, np.uint64(blocks)
        # Several bins for each block, so that blocks seldom share one.
        wanted = 2 ** math.ceil(math.log2(max(8 * blocks / self._sm_numbers, _GROUP)))
        bins, groups = np.uint32(min(wanted, _MOST_BINS)), min(ceil_div(blocks, _GROUP), 1024)
        with self._device.observed(None):
            program["find_span"](groups, _GROUP, records, count, totals)
            program["fill_bins"](groups, _GROUP, records, count, totals, self._bins, bins)
            program["sum_busy"](self._sm_numbers, _GROUP, self._bins, bins, totals)
            program["close_launch"](1, 1, totals)

    def take(self) -> tuple[int, int]:
        """Busy time summed over SMs, and the launches' total duration, since the last call."""
        *_, busy_ns, elapsed_ns = self._device.download(self._totals).tolist()
        self._device.fill(self._totals, 0)
        return busy_ns, elapsed_ns


@dataclass(frozen=True)
class Traced:
    sm_efficiency: float
    timeline: Timeline | None


class Tracer:
    name, gives, metric = "trace", "sm_efficiency by the trace", "sm_efficiency"

    def __init__(self, device: Device) -> None:
        if problem := trace_problem(device.info):
            raise LabError(problem)
        self._device = device
        facts = device.zeros(2, np.uint64)
        device.build("timer.cl")["survey"](1, 1, facts)
        self.tick_ns, self._sm_numbers = device.download(facts).tolist()
        self._busy = BusyTime(device, self._sm_numbers)
        self._records = device.empty(0, np.uint64)

    @staticmethod
    def rewrite(settings: Settings) -> Callable[[str], str] | None:
        """What every trial's PTX goes through, so that a builder can assemble it ahead."""
        return None if settings.counters or settings.trace is False else add_stamps

    @staticmethod
    def applies(subject: Subject) -> bool:
        wanted = subject.timeline or Tracer.rewrite(subject.settings) is not None
        return wanted and subject.main is not None and subject.device.info.nvidia

    def measure(self, subject: Subject, readings: Readings) -> None:
        draw = subject.main if subject.timeline else None
        traced = self.read(subject.short_run, draw, subject.make_ready, subject.gathered)
        readings.timeline = readings.timeline or traced.timeline
        readings.metrics["sm_efficiency"] = traced.sm_efficiency
        readings.method["sm_efficiency_by"] = "trace"

    def read(
        self,
        run: Callable[[], object],
        draw: Launch | None = None,
        before: Callable[[], object] = lambda: None,
        gathered: Gather = alone,
    ) -> Traced:
        """Run with stamped kernels. `draw` asks for the timeline of the first launch like it.

        Many cards' timers tick only every microsecond. A short launch is then repeated, and since
        it falls differently between the ticks each time, the rounding averages out.
        """
        timelines: list[Timeline] = []
        launches = busy_ns = elapsed_ns = 0

        def stamped(launch: Launch) -> None:
            nonlocal launches
            launches += 1
            blocks = math.prod(launch.grid)
            self._launch(launch, blocks)
            if draw and not timelines and (launch.kernel, launch.grid) == (draw.kernel, draw.grid):
                timelines.append(self._timeline(blocks))

        for _ in range(_MOST_RUNS):
            before()
            try:
                with self._device.observed(stamped):
                    run()
            finally:
                busy, elapsed = self._busy.take()
            busy_ns, elapsed_ns = busy_ns + busy, elapsed_ns + elapsed
            if all(gathered(elapsed_ns >= _LEAST_TICKS * self.tick_ns * math.sqrt(launches))):
                break
        else:
            elapsed_ns = 0
        if not elapsed_ns:
            raise LabError(f"the launch is too short for a timer that ticks in {self.tick_ns} ns.")
        share = busy_ns / elapsed_ns / self._device.info.limits.multiprocessors
        return Traced(100 * share, timelines[0] if timelines else None)

    def _launch(self, launch: Launch, blocks: int) -> None:
        if blocks > MOST_BLOCKS:
            raise LabError(f"the trace takes at most {MOST_BLOCKS:,} blocks, not {blocks:,}.")
        if self._records.size < 3 * blocks:
            self._records = self._device.empty(3 * blocks, np.uint64)
        self._device.fill(self._records, 0)
        launch.like(launch.kernel.rewritten(add_stamps), extra=self._records).enqueue()
        self._busy.add(self._records, blocks)

    def _timeline(self, blocks: int) -> Timeline:
        records = self._device.download(self._records, 0, 3 * blocks).astype(np.int64)
        start, end, sm = records.reshape(-1, 3).T
        zero = start.min()
        lanes = max(self._device.info.limits.multiprocessors, sm.max() + 1)
        return timeline(sm, (start - zero) / 1e3, (end - zero) / 1e3, int(lanes))
