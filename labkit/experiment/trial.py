"""One configuration's outcome, and the settings that it was measured under."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from labkit.errors import LabError
from labkit.experiment.parameter import Config
from labkit.meters.timeline import Timeline

STATUSES = ("ok", "wrong", "invalid", "compile_error", "crashed", "timeout")
MOST_REPEATS = 10_000


@dataclass(frozen=True)
class Settings:
    repeats: int | None = None  # None: seven, or fewer for a long run
    cold: bool = False  # empty the cache before each run
    counters: bool = False  # sm_efficiency from hardware counters, rather than from the trace
    energy: bool = False

    def __post_init__(self) -> None:
        if self.repeats is not None and self.repeats not in range(1, MOST_REPEATS + 1):
            raise LabError(f"repeats is from 1 to {MOST_REPEATS:,}, not {self.repeats!r}.")


@dataclass(frozen=True)
class Trial:
    """`method` says how the figures were got. Its keys, each present where it applies:

    checked            whether the output was compared with a reference
    timed_by           device events, or wall clock
    cache_state        warm or cold
    sm_efficiency_by   trace or counter
    roof               single or double: the FMA peak that bounds the arithmetic
    threads_per_block, blocks   of the main launch
    """

    config: Config
    status: str
    metrics: Mapping[str, float] = field(default_factory=dict)  # empty unless the status is ok
    message: str = ""
    method: Mapping[str, Any] = field(default_factory=dict)
    strategy: str = ""
    seed: int | None = None
    origin: str = "measured"  # or recorded, published, modelled
    timeline: Timeline | None = None
