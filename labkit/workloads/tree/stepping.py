"""Shared time steps that land on the time asked for, and give up on a run that cannot finish."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from labkit.errors import LabError

MAX_STEPS = 10**7
# The pace is judged over this many steps: more than a passing encounter or a blast's start takes.
_WINDOW = 2000


@dataclass(frozen=True)
class Progress:
    time: float
    steps: int
    step: float  # the length of the last


class Pace:
    def __init__(self, max_steps: float) -> None:
        if not max_steps >= 1:
            raise LabError(f"max_steps is {max_steps}; it must be 1 or more.")
        self._max_steps = max_steps

    def begin(self, now: Progress, until: float) -> None:
        if not now.time <= until < math.inf:
            raise LabError(f"cannot run to t = {until}: the particles are at t = {now.time}.")
        self._until, self._mark = until, now

    def next(self, now: Progress, longest: float, advice: Callable[[], str]) -> Progress:
        """Where the run will stand after its next step, which is no longer than `longest`."""
        left, needed = self._until - now.time, now.steps + 1.0
        if now.steps - self._mark.steps >= _WINDOW:
            needed, self._mark = now.steps + _WINDOW * left / (now.time - self._mark.time), now
        if now.time + longest == now.time:
            raise LabError(f"at t = {now.time:.6g} the step has shrunk to nothing. {advice()}")
        if needed > self._max_steps:
            raise LabError(
                f"at t = {now.time:.6g} the step is {longest:.2g}, so reaching t = {self._until:g} "
                f"would take more than the {self._max_steps:,.0f} steps that max_steps allows. "
                + advice()
            )
        if left <= longest * (1 + 1e-9):
            return Progress(self._until, now.steps + 1, left)
        return Progress(now.time + longest, now.steps + 1, longest)
