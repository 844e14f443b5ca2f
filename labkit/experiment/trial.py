"""One configuration's outcome."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from labkit.experiment.parameter import Config
from labkit.meters.timeline import Timeline

STATUSES = ("ok", "wrong", "invalid", "compile_error", "crashed", "timeout")


@dataclass(frozen=True)
class Trial:
    """One configuration's outcome: its status, and if that is ok, its metrics.

    `method` says how the figures were got. Its keys, each present where it applies:

    checked            whether the output was compared with a reference
    timed_by           device events, or wall clock
    cache_state        warm or cold
    sm_efficiency_by   trace or counter
    roof               single or double: the FMA peak that bounds the arithmetic
    threads_per_block, blocks   of the main launch
    spoilt             why the time cannot be trusted
    same_as            the configuration, of the same binary and launch, whose figures these are
    vetted             what the vetting of a winner covered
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
    worker: str = ""  # on a cluster, where it ran
