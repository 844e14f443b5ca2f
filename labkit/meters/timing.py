"""Timing a run: warmed up, repeated, and reported as a median with its spread."""

import statistics
import time
from dataclasses import dataclass
from functools import partial

import numpy as np

from labkit.devices import Device
from labkit.devices.load import GpuLoad
from labkit.meters.cache import empty_cache
from labkit.meters.meter import Readings, Step, Subject

REPEATS = 7
_REPEATS_BUDGET_MS = 2000  # longer runs repeat less, down to once
_IDLE_S = 0.2  # after this long a GPU may have lowered its clocks
_WAKE_MS = 60
_ATTEMPTS, _PAUSE_S = 3, 0.25  # at a timing that other load or throttling has spoilt


@dataclass(frozen=True)
class Timing:
    samples_ms: tuple[float, ...]
    launch_ms: float | None = None  # the host's time to queue one run

    @property
    def median_ms(self) -> float:
        return statistics.median(self.samples_ms)

    @property
    def spread_percent(self) -> float | None:
        """The interquartile range, as a share of the median."""
        if len(self.samples_ms) < 2 or not self.median_ms:
            return None
        low, _, high = statistics.quantiles(self.samples_ms, method="inclusive")
        return 100 * (high - low) / self.median_ms


def wall_ms(device: Device, run: Step) -> float:
    device.synchronize()
    start = time.perf_counter()
    run()
    device.synchronize()
    return (time.perf_counter() - start) * 1e3


def _affordable(run_ms: float) -> int:
    return int(min(REPEATS, _REPEATS_BUDGET_MS // max(run_ms, 1e-3)))


class Timer:
    name = gives = metric = "time"

    def __init__(self, device: Device) -> None:
        self._device = device
        self._last_busy = -np.inf
        self._load = GpuLoad(device)
        self._disturbed: str | None = None

    def by_events(
        self,
        run: Step,
        reset: Step | None = None,
        repeats: int | None = None,
        cold: bool = False,
        first_ms: float = np.inf,
    ) -> Timing:
        """`reset` runs, untimed, before every run. `cold` also empties the cache each time.

        `first_ms` is a run just made. In a brisk sweep on a GPU, that was the warm-up.
        """
        device, before = self._device, self._before(reset, cold)
        gpu, awake = device.info.kind == "gpu", time.monotonic() - self._last_busy < _IDLE_S
        warm = gpu and awake and first_ms < _WAKE_MS and (repeats or REPEATS) >= REPEATS
        (warm_up_ms,) = [first_ms] if warm else device.time_ms(run, 1, before)
        if gpu and not awake:
            device.time_ms(run, int(_WAKE_MS / (warm_up_ms + 0.1)), before)
        queueing = []

        def clocked() -> None:
            start = time.perf_counter()
            run()
            queueing.append((time.perf_counter() - start) * 1e3)

        samples = device.time_ms(clocked, repeats or max(_affordable(warm_up_ms), 1), before)
        self._last_busy = time.monotonic()
        return Timing(tuple(samples), statistics.median(queueing))

    def by_wall_clock(
        self, run: Step, reset: Step | None, repeats: int | None, cold: bool, first_ms: float
    ) -> Timing:
        """`first_ms` is a run already made: the warm-up, or if it was long, the only sample."""
        before, samples = self._before(reset, cold), []
        for _ in range(repeats or _affordable(first_ms)):
            before()
            samples.append(wall_ms(self._device, run))
        return Timing(tuple(samples or [first_ms]))

    def _before(self, reset: Step | None, cold: bool) -> Step:
        def before() -> None:
            if reset:
                reset()
            if cold:
                empty_cache(self._device)

        return before

    @staticmethod
    def applies(subject: Subject) -> bool:
        return True

    def measure(self, subject: Subject, readings: Readings) -> None:
        # A device that stayed disturbed through the last trial's attempts is not waited for again.
        for attempt in range(1 if self._disturbed else _ATTEMPTS):
            time.sleep(attempt * _PAUSE_S)
            timing = self._timed(subject)
            self._disturbed = next(filter(None, subject.gathered(self._load.reason())), None)
            if not self._disturbed:
                break
        else:
            readings.method["spoilt"] = self._disturbed
            readings.notes.append(f"This time is spoilt: {self._disturbed}.")
        readings.method["timed_by"] = "wall clock" if subject.wall_clock else "device events"
        readings.method["cache_state"] = "cold" if subject.settings.cold else "warm"
        readings.metrics |= {
            "time": timing.median_ms,
            "time_spread": timing.spread_percent,
            "repeats": len(timing.samples_ms),
            "launch_time": timing.launch_ms,
        }

    def _timed(self, subject: Subject) -> Timing:
        settings, limit_ms = subject.settings, subject.give_up_ms or np.inf
        take = self.by_wall_clock if subject.wall_clock else self.by_events
        run = partial(
            take, subject.run, subject.reset, cold=settings.cold, first_ms=subject.first_ms
        )
        if subject.first_ms > limit_ms:
            once = run(repeats=1)
            if all(subject.gathered(once.median_ms > limit_ms)):
                return once
        return run(repeats=settings.repeats)
