"""What is known of how one launch spends its time. It is plain data, which results files store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Line:
    """One line of source. Counts are of whole warps, over the launch."""

    file: str
    number: int
    written: Mapping[str, int]  # its instructions, by kind
    executed: Mapping[str, int] = field(default_factory=dict)  # by kind
    runs: int = 0
    lanes: float = 0  # active, on average over its instructions
    splits: int = 0  # runs of its branches in which a warp's lanes parted
    waits: int = 0  # round trips to memory that a warp stood still for
    barrier_share: float = 0  # of all warps' lifetimes, spent at its barriers
    samples: Mapping[str, int] = field(default_factory=dict)  # of the program counter, by stall


@dataclass(frozen=True)
class Access:
    """The requests that one line makes in one pattern. Counts are sums over the launch."""

    file: str
    number: int
    space: str  # global, shared, local or constant
    operation: str  # load, store or atomic
    nbytes: int  # for each lane
    type: str  # as PTX has it, such as f32
    requests: int = 0
    lanes: int = 0
    cost: int = 0  # sectors of 32 bytes; in shared memory, passes; in constant memory, addresses
    ideal: int = 0  # the least that the same bytes could cost
    cache_lines: int = 0  # of 128 bytes
    crowd: int = 0  # of atomics: the most lanes on one address
    span: int = 0  # bytes from its lowest address to its highest
    sample: Sequence[int | None] = ()  # a typical request's bytes, from a multiple of 128, by lane

    @property
    def cost_of_a_turn(self) -> float:
        """Atomics on one address take turns, and `cost` counts the sectors of every turn."""
        return self.cost * self.requests / self.crowd if self.crowd else self.cost


@dataclass(frozen=True)
class Spread:
    """When the launch's blocks ran."""

    span_us: float
    mean_us: float  # of a block
    longest_us: float
    running: Sequence[float]  # blocks at work, in each of many equal parts of the span


@dataclass(frozen=True)
class Listing:
    """The part of a file that holds the kernel."""

    file: str
    first: int
    lines: Sequence[str]


@dataclass(frozen=True, eq=False)
class Evidence:
    """`missing` says, for each kind of evidence that is absent, why."""

    kernel: str = ""
    time_ms: float = 0  # of this launch; 0 if it was only compiled
    share: float = 1  # that its kernel has in the time of all the run's launches
    blocks: int = 0
    threads: int = 0  # in a block
    registers: int = 0
    spill_bytes: int = 0
    shared_bytes: int = 0
    listings: Sequence[Listing] = ()  # the kernel's own file comes first
    lines: Sequence[Line] = ()
    accesses: Sequence[Access] = ()
    # Bytes of global memory that it touches, by operation: all, and if no sector were wasted.
    footprint: Mapping[str, Sequence[int]] = field(default_factory=dict)
    unprobed: Sequence[str] = ()  # instructions that the probes do not understand
    spread: Spread | None = None
    counters: Mapping[str, float] = field(default_factory=dict)
    missing: Mapping[str, str] = field(default_factory=dict)

    @property
    def probed(self) -> bool:
        return any(line.runs for line in self.lines)

    def text_at(self, file: str, number: int) -> str:
        for listing in self.listings:
            if listing.file == file and 0 <= number - listing.first < len(listing.lines):
                return listing.lines[number - listing.first]
        return ""

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Evidence":
        parts: dict[str, Any] = {
            name: [_made(kind, each) for each in stored.get(name, ())]
            for name, kind in (("listings", Listing), ("lines", Line), ("accesses", Access))
        }
        parts["spread"] = _made(Spread, stored["spread"]) if stored.get("spread") else None
        return _made(cls, {**stored, **parts})


def _made(kind: type[T], stored: Mapping[str, Any]) -> T:
    """Keys that this version does not know are passed over."""
    names = [each.name for each in fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: stored[name] for name in names if name in stored})
