"""Splitting wall time into kernel, transfer and host time."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from labkit.devices import Device

Exchange = Callable[[], None]  # the rest of one that has begun


@dataclass(frozen=True)
class TimeSplit:
    """Three parts that sum to the wall time, in milliseconds."""

    kernel_ms: float
    transfer_ms: float
    host_ms: float


class Clock:
    """Kernel time is the busiest device's, by its events. Host time is whatever is left."""

    def __init__(self, devices: Sequence[Device]) -> None:
        self._devices = devices
        self.busy_ms = [0.0] * len(devices)  # each device's running total
        self.restart()

    def restart(self) -> None:
        self._started = time.perf_counter()
        self._kernel_ms = self._transfer_ms = 0.0

    def read(self) -> TimeSplit:
        wall_ms = (time.perf_counter() - self._started) * 1e3
        host_ms = max(wall_ms - self._kernel_ms - self._transfer_ms, 0.0)
        return TimeSplit(self._kernel_ms, self._transfer_ms, host_ms)

    @contextmanager
    def computing(self, meanwhile: Exchange | None = None) -> Iterator[None]:
        """Queue kernels inside this, on any of the devices. Leaving it waits for them all.

        `meanwhile` is called while they run. It counts as transfer only where it outlasts them.
        """
        start = time.perf_counter()
        stopwatches = [_start_stopwatch(device) for device in self._devices]
        try:
            yield
        finally:
            # Every queue is started before any is waited for, so that the devices overlap.
            waits = [stop() for stop in stopwatches]
        if meanwhile:
            meanwhile()
        taken_ms = [wait() for wait in waits]
        self._kernel_ms += max(taken_ms)
        if meanwhile:
            self._transfer_ms += max((time.perf_counter() - start) * 1e3 - max(taken_ms), 0.0)
        self.busy_ms = [sum(pair) for pair in zip(self.busy_ms, taken_ms, strict=True)]

    @contextmanager
    def transferring(self) -> Iterator[None]:
        """Copy and send inside this. Over MPI it includes waiting for a slower rank."""
        start = time.perf_counter()
        yield
        self._transfer_ms += (time.perf_counter() - start) * 1e3


# Calling a stopwatch stops it, and gives a function that waits and returns the device's busy time.
Stopwatch = Callable[[], Callable[[], float]]


def _start_stopwatch(device: Device) -> Stopwatch:
    return _cuda_stopwatch() if device.info.backend == "cuda" else _opencl_stopwatch(device)


def _opencl_stopwatch(device: Any) -> Stopwatch:
    outer = device.events
    events: list[Any] = []
    device.events = events

    def wait() -> float:
        device.synchronize()
        return float(sum(device.span_ms(event, event) for event in events))

    def stop() -> Callable[[], float]:
        device.events = outer
        if outer is not None:
            outer.extend(events)
        device.queue.flush()
        return wait

    return stop


def _cuda_stopwatch() -> Stopwatch:
    """CUDA launches carry no events of their own, so gaps between them count as kernel time."""
    from cupy import cuda

    start, end = cuda.Event(), cuda.Event()
    start.record()

    def wait() -> float:
        end.synchronize()
        return cuda.get_elapsed_time(start, end)

    def stop() -> Callable[[], float]:
        end.record()
        return wait

    return stop
