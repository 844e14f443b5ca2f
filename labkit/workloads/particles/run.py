"""What the integrators share: going from stop to stop, telling progress, and judging the pace."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Generic

import numpy as np

from labkit.devices import Device
from labkit.devices.callers_arrays import library, like
from labkit.devices.discovery import DOUBLE
from labkit.errors import LabError
from labkit.parallel import DeviceGroup, open_device_group
from labkit.parallel.device_group import group_holding
from labkit.released import keep_old_names
from labkit.workloads.particles.header import UNITS, ignored_frame
from labkit.workloads.particles.progress import P, ProgressCallback
from labkit.workloads.particles.state import Particles

Where = Device | DeviceGroup | str | None


@keep_old_names
class Run(ABC, Generic[P]):
    """`particles` is the state at the last stop. Between stops, only the devices hold it."""

    progress: P
    # The pace is judged over this many steps: more than a passing encounter or a blast's start.
    _pace_window: float

    def __init__(
        self,
        particles: Particles,
        max_steps: float,
        device: Where,
        devices: int,
        periodic: bool = False,
    ) -> None:
        if not max_steps >= 1:
            raise LabError(f"max_steps is {max_steps}; it must be 1 or more.")
        self._max_steps, self._stopping = max_steps, False
        self._library = library(particles.position)
        self.device_group = (
            as_device_group(device, devices)
            if self._library is np
            else group_holding(particles.position, device, devices)
        )
        self._loaded = False  # whether the devices hold `particles`, rather than a later state
        if ignored := ignored_frame(particles.header, periodic):
            self._warn(ignored)
        units = {name: particles.header[name] for name in UNITS if name in particles.header}
        self.particles = replace(particles, density=None, smoothing_length=None, header=units)

    def advance(self, until: float, watch: ProgressCallback[P] | None = None) -> Particles:
        """Bring the particles to the time `until`, and return them in the input's order.

        `watch` is given the run's progress after each step, or batch of block steps. After an
        error or an interruption, the run stands where the last call left it.
        """
        start, until = self.particles.time, float(until)
        if not start <= until < math.inf:
            raise LabError(f"cannot run to t = {until}: the particles are at t = {start}.")
        if until > start:
            self.device_group.synchronize()
            reached = self._follow(self._steps(until), until, watch)
            self._store(reached.time)
            self.progress, self._loaded = reached, True
        return self.particles

    def stop(self) -> None:
        """Call this from `watch` to end the present call early, with the particles at one time.

        Under mpiexec, all ranks must call it at the same step.
        """
        self._stopping = True

    @abstractmethod
    def energy(self) -> Any: ...

    @abstractmethod
    def _load(self) -> None:
        """Put `particles` on the devices, ready for a step."""

    @abstractmethod
    def _steps(self, until: float) -> Iterator[P]:
        """Move the devices' particles, and yield the progress now and then and at the end.

        Once `_stopping` is set, the end comes as soon as it can.
        """

    @abstractmethod
    def _store(self, time: float) -> None:
        """Fetch `particles` from the devices."""

    @abstractmethod
    def _check_pace(self, earlier: P, now: P, until: float) -> None:
        """Refuse to go on if the run cannot finish."""

    def _keep(self, position: Any, **others: Any) -> None:
        """Make these the `particles`, in the caller's kind of array."""
        position = like(self.particles.position, position)
        self.particles = replace(self.particles, position=position, **others)

    def _warn(self, message: str) -> None:
        if self.device_group.ranks.rank == 0:
            warnings.warn(message, stacklevel=2)

    def _ensure_loaded(self) -> None:
        if not self._loaded:
            self._load()
            self._loaded = True

    def _follow(self, steps: Iterator[P], until: float, watch: ProgressCallback[P] | None) -> P:
        self._ensure_loaded()
        self._loaded = self._stopping = False
        now, judged = self.progress, None
        for now in steps:
            if watch:
                watch(now)
            judged = judged or now
            if now.steps - judged.steps >= self._pace_window:
                self._check_pace(judged, now, until)
                judged = now
        return now


def as_device_group(device: Where, devices: int = 1) -> DeviceGroup:
    return (
        device if isinstance(device, DeviceGroup) else open_device_group(device or DOUBLE, devices)
    )


def check_eta(eta: float, usual: float) -> None:
    if not 0 < eta <= 1:
        raise LabError(f"eta is {eta}; it must be above 0 and at most 1. {usual} is usual.")


def only_given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def saved_settings(particles: Particles, method: str, names: Iterable[str]) -> dict[str, Any]:
    """Those of `names` that the particles bring from a run by this method."""
    saved = particles.settings if saved_method(particles) == method else {}
    return only_given({name: saved.get(name) for name in names})


def saved_method(particles: Particles) -> str:
    """Hermite's snapshots name none."""
    return str(particles.settings.get("method", "hermite"))
