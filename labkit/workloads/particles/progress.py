"""How far a run has come, as its `progress` and its `watch` function are told."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar


@dataclass(frozen=True)
class StepProgress:
    time: float
    steps: int = 0
    step: float = math.nan  # the length of the last


@dataclass(frozen=True)
class BlockProgress:
    time: float
    block_steps: int = 0
    pairs: int = 0  # interactions computed, on all devices together
    shortest_step: float = math.nan

    @property
    def steps(self) -> int:
        return self.block_steps


P = TypeVar("P", bound=StepProgress | BlockProgress)
ProgressCallback = Callable[[P], None]


def steps_left(earlier: P, now: P, until: float) -> float:
    """At the pace between two looks."""
    gained = now.time - earlier.time
    return (now.steps - earlier.steps) * (until - now.time) / gained if gained else math.inf
