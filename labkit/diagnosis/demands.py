"""What each line asks of each part of the GPU, and how much of that a fault is to blame for.

The constants are cycles of one SM. They were fitted on an H200: see docs/diagnosis.md.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from labkit.analysis.launch_model import DISPATCH_US
from labkit.devices.ceilings import Ceilings
from labkit.diagnosis.shape import WARP, Shape
from labkit.meters.evidence import Access, Evidence, Line
from labkit.meters.probes.parsing import NOWHERE, Place
from labkit.meters.probes.tally import LINE_BYTES

DOUBLE = ("double", "double conversion", "double division")
DIVISIONS = ("integer division", "64-bit division", "float division")
_SLOW_CALL = re.compile(r"(?<![\w])(?:pow|fmod|remainder|tan|[lt]gamma|cbrt)f?(?=\s*\()|\*\*")
# Machine instructions for one of PTX's, where that is not one.
_SLOTS = {"move": 0.2, "64-bit integer": 1.7, "integer division": 20, "64-bit division": 70}
_SLOTS |= {"float division": 9, "double division": 20}
_SCHEDULERS, _SPECIAL, _DOUBLES_A_DIVISION = 4, 2, 9
_NEXT_INSTRUCTION, _NEAR, _IN_L2, _FAR, _WARP_START = 3, 100, 350, 820, 500
_L2_LINE_STORED, _L2_SECTOR_STORED, _L2_SECTOR_LOADED = 3.7, 1.6, 1.3
# For each lane on one address, with whole numbers and with real ones.
_GLOBAL_TURN, _SHARED_TURN, _ATOMIC_SECTOR = (1.4, 3.5), (2, 11), 2
_SLICE_BYTES = 512  # atomics within this distance queue together
_ALL_MISS = 4.5
_L2_OVER_DRAM = 1.3
_SPILLS_IN_LOOPS = 0.75
_IMPLAUSIBLE = 2  # times the whole launch


@dataclass(frozen=True)
class Demand:
    part: str  # issue, special, double, l1, l2, dram, atomics, dispatch or waiting
    place: Place
    cycles: float  # for which it would keep that part busy, were the work spread over every SM
    savings: Mapping[str, float] = field(default_factory=dict)  # by cause, the share of it
    most: float = 1  # times as much, if caches help less than the probes can tell


def slots_of(counts: Mapping[str, int], kinds: tuple[str, ...] | None = None) -> float:
    """About how many machine instructions these of PTX's become."""
    return sum(n * _SLOTS.get(kind, 1) for kind, n in counts.items() if not kinds or kind in kinds)


def slow_call(evidence: Evidence, line: Line) -> str:
    """A library function on this line that takes dozens of instructions."""
    found = _SLOW_CALL.search(re.split(r"//|#", evidence.text_at(line.file, line.number))[0])
    return found[0] if found and slots_of(line.written) > 30 else ""


def works_in_double(evidence: Evidence) -> bool:
    """Whether its data is in double precision, so that its arithmetic is meant to be."""
    moved = [access for access in evidence.accesses if access.space == "global"]
    # A library's small tables of doubles are read often, so it is the extent that counts.
    wide = sum(access.span for access in moved if access.type in ("f64", "b64"))
    converts = any("double conversion" in line.written for line in evidence.lines)
    return not converts or 2 * wide > sum(access.span for access in moved)


def is_scattered(access: Access) -> bool:
    """Starting a little off a boundary costs one more sector or line, and does not count."""
    lines = max(access.requests, access.ideal / 4)
    spare = 1.05 * access.requests
    return access.cost_of_a_turn > 1.25 * access.ideal + spare or access.cache_lines > lines + spare


class Demands:
    def __init__(self, evidence: Evidence, shape: Shape, ceilings: Ceilings | None) -> None:
        self._evidence, self._shape, self._ceilings = evidence, shape, ceilings
        self._mhz = shape.limits.clock_mhz or 1500
        self.cycles = evidence.time_ms * 1e3 * self._mhz
        self._cached = sum(each[0] for each in evidence.footprint.values()) < (
            0.75 * shape.limits.cache_bytes
        )

    def __iter__(self) -> Iterator[Demand]:
        evidence, shape = self._evidence, self._shape
        for line in evidence.lines:
            yield from self._of_instructions(line)
        for access in evidence.accesses:
            yield from self._of_atomics(access)
            yield from self._of_requests(access)
        yield from self._of_spills()
        yield from self._of_memory()
        warps = evidence.blocks * shape.block_warps
        yield self._waiting(NOWHERE, warps * _WARP_START, {"latency": 0.7})
        dispatch = evidence.blocks * DISPATCH_US * self._mhz
        yield Demand("dispatch", NOWHERE, dispatch, {"launch_overhead": 1})

    def _on_sms(self, part: str, place: Place, cycles: float, savings: dict[str, float]) -> Demand:
        shape = self._shape
        savings = {"too_few_blocks": 1 - shape.width, "occupancy": 1 - shape.lanes / WARP} | savings
        return Demand(part, place, cycles / shape.sms / shape.width, savings)

    def _waiting(self, place: Place, cycles: float, savings: dict[str, float]) -> Demand:
        """A warp's own time, which the other warps of its SM overlap."""
        shape, kept = self._shape, {"too_few_blocks": self._shape.width}
        kept["occupancy"] = shape.lanes / WARP
        if shape.shortage:
            kept[shape.shortage] *= shape.warps / shape.most_warps
        savings = {cause: 1 - share for cause, share in kept.items()} | savings
        return self._on_sms("waiting", place, cycles / shape.warps, savings)

    def _of_instructions(self, line: Line) -> Iterator[Demand]:
        evidence, counts, place = self._evidence, line.executed, (line.file, line.number)
        if not (slots := slots_of(counts)):
            return
        idle = {"divergence": max(1 - line.lanes / self._shape.lanes, 0)}
        slow = 0.8 if slow_call(evidence, line) else 0.9 * slots_of(counts, DIVISIONS) / slots
        doubles = counts.get("double", 0) + _DOUBLES_A_DIVISION * counts.get("double division", 0)
        converted, needless = counts.get("double conversion", 0), not works_in_double(evidence)
        wide = 0.7 * needless * min(2 * slots_of(counts, DOUBLE) / slots, 1)
        mended = idle | {"slow_instructions": slow, "double_precision": wide}
        yield self._on_sms("issue", place, slots / _SCHEDULERS, mended)
        yield self._waiting(place, slots * _NEXT_INSTRUCTION, mended | {"latency": 0.5})
        yield self._waiting(place, line.waits * self._round_trip(), idle | {"latency": 0.7})
        special = sum(counts.get(kind, 0) for kind in ("special", "conversion"))
        yield self._on_sms("special", place, _SPECIAL * special, mended)
        divided = sum(counts.get(kind, 0) for kind in DIVISIONS)
        yield self._on_sms("special", place, _SPECIAL * divided, idle | {"slow_instructions": 1})
        each, in_double = self._cycles_a_double(), idle | {"double_precision": float(needless)}
        yield self._on_sms("double", place, each * doubles, in_double | {"slow_instructions": slow})
        part = "special" if each < _SPECIAL else "double"
        yield self._on_sms(part, place, max(each, _SPECIAL) * converted, in_double)

    def _cycles_a_double(self) -> float:
        if self._ceilings and self._ceilings.double_gflops:
            return 2 * WARP * self._shape.sms * self._mhz / 1e3 / self._ceilings.double_gflops
        return 0.5 if (self._shape.limits.compute_capability or (0, 0))[1] == 0 else 16

    def _round_trip(self) -> float:
        """A wait is long if any of its loads is the first to touch its bytes."""
        waits = sum(line.waits for line in self._evidence.lines)
        fresh = self._evidence.footprint.get("load", [0])[0] / LINE_BYTES / max(waits, 1)
        return _NEAR + min(fresh, 1) * ((_IN_L2 if self._cached else _FAR) - _NEAR)

    def _of_requests(self, access: Access) -> Iterator[Demand]:
        place, ideal = (access.file, access.number), max(access.requests, access.ideal / 4)
        if access.space in ("shared", "constant"):
            cause = "bank_conflicts" if access.space == "shared" else "uncoalesced"
            fewest = access.ideal if access.space == "shared" else access.requests
            yield self._on_sms("l1", place, access.cost, {cause: 1 - fewest / access.cost})
            return

        def blamed(now: float, least: float) -> dict[str, float]:
            if access.space == "local":
                return {"local_memory": 1}
            return {"uncoalesced": max(1 - least / now, 0) * is_scattered(access)}

        passes = max(access.cache_lines, access.cost / 4)
        yield self._on_sms("l1", place, passes, blamed(passes, ideal))
        if access.operation != "load":
            data = _L2_SECTOR_STORED * access.ideal
            now = max(_L2_LINE_STORED * access.cache_lines, data)
            least = max(_L2_LINE_STORED * ideal, data)
            yield Demand("l2", place, now / self._shape.sms, blamed(now, least))
        elif is_scattered(access) and access.span > 2**20:  # few of its lines can stay in L1
            yield Demand("l2", place, (passes - ideal) / self._shape.sms, blamed(1, 0), _ALL_MISS)

    def _of_atomics(self, access: Access) -> Iterator[Demand]:
        if access.operation != "atomic":
            return
        place, blamed = (access.file, access.number), {"atomic_contention": 1.0}
        real, shared = "f" in access.type, access.space == "shared"
        queues = min(max(access.span / _SLICE_BYTES, 1), self._shape.sms / 2)
        # Lanes that meet at an address show a few hot ones, however far apart these lie.
        if meet := access.crowd > 1.5 * access.requests:
            hot = access.cache_lines / access.requests
            queues = min(queues, hot) if hot > 2 else queues

        further = max(access.cost - access.crowd, 0)  # sectors beyond the first of each turn

        def demand(turns: int) -> Demand:
            if shared:
                passes = _SHARED_TURN[real] * (turns - access.requests)
                return self._on_sms("l1", place, passes, blamed)
            cycles = (_GLOBAL_TURN[real] * turns + _ATOMIC_SECTOR * further) / queues
            return Demand(
                "atomics", place, cycles, blamed if meet or queues < self._shape.sms / 2 else {}
            )

        # The hardware may add up a warp's whole numbers first.
        joined = not real and demand(access.crowd).cycles > _IMPLAUSIBLE * self.cycles
        yield demand(access.requests if joined else access.crowd)

    def _of_spills(self) -> Iterator[Demand]:
        """PTX does not show them. Without counters, they run about as often as the rest."""
        evidence = self._evidence
        if not evidence.spill_bytes:
            return
        executed = [slots_of(line.executed) for line in evidence.lines]
        busiest = evidence.lines[executed.index(max(executed))]
        runs = sum(executed) / sum(slots_of(line.written) for line in evidence.lines)
        stored = loaded = runs * evidence.spill_bytes * _SPILLS_IN_LOOPS
        if "local_stored" in evidence.counters:
            seen = [each for each in evidence.accesses if each.space == "local"]
            stored, loaded = (
                max(evidence.counters[name] - sum(a.cost for a in seen if a.operation == how), 0)
                for name, how in (("local_stored", "store"), ("local_loaded", "load"))
            )
        place, blamed = (busiest.file, busiest.number), {"local_memory": 1.0}
        yield self._on_sms("l1", place, (stored + loaded) / 4, blamed)
        yield Demand("l2", place, _L2_SECTOR_STORED * stored / self._shape.sms, blamed)

    def _of_memory(self) -> Iterator[Demand]:
        """Each line has its part in the bytes that the launch touches."""
        evidence = self._evidence
        for operation, (touched, needed) in evidence.footprint.items():
            own = [a for a in evidence.accesses if (a.space, a.operation) == ("global", operation)]
            sectors = sum(access.cost for access in own)
            scattered = sum(access.cost for access in own if is_scattered(access))
            for access in own:
                nbytes, place = touched * access.cost / sectors, (access.file, access.number)
                wasted = (1 - needed / touched) * sectors / scattered if is_scattered(access) else 0
                blamed = {"uncoalesced": min(wasted, 1 - access.ideal / access.cost)}
                yield Demand("dram", place, self.moving(nbytes), blamed)
                if operation == "load":
                    cycles = _L2_SECTOR_LOADED * nbytes / 32 / self._shape.sms
                    yield Demand("l2", place, cycles, blamed)

    def moving(self, nbytes: float) -> float:
        """The cycles that a plain copy of so many bytes takes."""
        if not self._ceilings:
            return 0
        rate = self._ceilings.bandwidth_gbs * (_L2_OVER_DRAM if self._cached else 1)
        return nbytes / rate * self._mhz / 1e3
