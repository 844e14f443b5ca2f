"""A band of the sea's rows on one device, and the launches that advance it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from labkit.devices import Array, Device, Launch
from labkit.devices.callers_arrays import fetched, library, on_host
from labkit.errors import LaunchError
from labkit.parallel import Halo
from labkit.rounding import ceil_div
from labkit.workloads.tsunami.bands import over_bands
from labkit.workloads.tsunami.scheme.kernel_shape import MARCHING, MAX_STEPS, KernelShape
from labkit.workloads.tsunami.scheme.problem import Problem

# The marching kernel looks up row constants this far past the strip's ends.
MARGIN = 2 * MAX_STEPS
# Rows start on a multiple of this many cells, so that wide loads are aligned.
ALIGNMENT = 32
_BATCH_CELLS = 2**22
_START_GROUP = 128
CLOSED = -(2**20)
# The codes of the `events` map, as most_record.h has them.
NOT_YET, HALO_CELL, DRAINED_AT_START = -1, -2, -3
# One trip over the rows: how many steps it finishes, and whether it sweeps north first.
_Pass = tuple[int, int]


@dataclass(frozen=True, eq=False)
class RecordPlan:
    """What to gather during `steps` steps: the surface at `probes`, a (row, column) each, and for
    every cell its peak and the step at which it first moved by more than `threshold_m`."""

    probes: np.ndarray
    threshold_m: float
    steps: int


def with_halo(owned: range, halo: int, rows: int) -> range:
    return range(max(owned.start - halo, 0), min(owned.stop + halo, rows))


class Strip:
    """The rows `owned`, and `halo` more towards each neighbour, which go stale one a step."""

    def __init__(
        self,
        device: Device,
        problem: Problem,
        shape: KernelShape,
        owned: range,
        halo: int = 0,
        record_plan: RecordPlan | None = None,
    ) -> None:
        if shape.precision == "double" and not device.info.limits.double_precision:
            raise LaunchError(f"{device.info.name} has no double precision. Use single.")
        self.device, self.kernel_shape, self.owned, self.halo = device, shape, owned, halo
        self.held, self.width = with_halo(owned, halo, problem.rows), problem.depth.shape[1]
        problem, self._library = problem.only(self.held), library(problem.depth)
        self.wrap = MAX_STEPS if problem.periodic else 0
        self.pitch = ALIGNMENT * math.ceil((self.width + 2 * self.wrap) / ALIGNMENT)
        self.done = 0
        self._launches: dict[tuple[_Pass, range, Array], Launch] = {}

        self._depth = device.empty((len(self.held), self.pitch), shape.real)
        self.state, self._spare = (
            device.empty((len(self.held), 3, self.pitch), shape.real) for _ in range(2)
        )
        self._upload(self._depth, problem.depth)
        self._upload(self._spare, problem.surface)
        self._start("start_state", self._depth, self._spare, self.state)
        self._grid = self._grid_arguments(problem)
        self._records = () if record_plan is None else self._record_arguments(problem, record_plan)

    def advance(self, steps: int) -> None:
        """Queue `steps` time steps."""
        whole = range(len(self.held))
        for each in self._passes(steps):
            self._take(each, whole)

    def advance_edges(self, steps: int) -> Callable[[], None]:
        """As `advance`, but only until the rows that the neighbours need are finished.

        Returns a function that queues the rest. The halos are left to the exchange.
        """
        *earlier, last = self._passes(steps)
        for each in earlier:
            self._take(each, range(len(self.held)))
        first, end = self._owned_rows.start, self._owned_rows.stop
        inner = range(first + self.halo, max(end - self.halo, first + self.halo))
        rest = self._launch(last, inner)
        self._take(last, range(first, inner.start), range(inner.stop, end))

        def finish() -> None:
            rest()
            if self.wrap:
                self._close_globe()

        return finish

    def restart(self, state: Array) -> None:
        """Go back to step 0, from a copy of the state."""
        self.device.copy(self.state, state)
        self.done = 0

    def restore(self, step: int, fields: np.ndarray, peaks: np.ndarray, events: np.ndarray) -> None:
        """Go on from `step` of a run that recorded. The arrays have the rows that are held."""
        self.device.write(self.state, np.stack([self._padded(field) for field in fields], axis=1))
        self._upload(self._peaks, peaks)
        with_halos = fetched(self.device, self._events, self._library)
        self._owned_part(with_halos)[:] = events[self._owned_rows]
        self.device.write(self._events, with_halos)
        self.done = step

    def spoil(self) -> None:
        """Fill the buffer that is written next with NaN, so that a skipped cell shows."""
        self.device.fill(self._spare, 0xFF)

    def use(self, shape: KernelShape) -> None:
        """Change to another kernel of the same precision."""
        self.kernel_shape, self._launches = shape, {}

    def edges(self) -> Halo:
        """The rows that the neighbours need, and where theirs go."""
        first, last = self._owned_rows.start, self._owned_rows.stop
        rows = self.halo, first, last - self.halo, 0, last
        return Halo(self.state, *(3 * self.pitch * row for row in rows))

    def fields(self) -> np.ndarray:
        """For each owned row: east velocity, north velocity and surface height."""
        return self._own(self.state)

    def drained(self) -> bool:
        return bool(self.device.download(self._alarm)[0])

    def peaks(self) -> np.ndarray:
        return self._own(self._peaks)

    def events(self) -> np.ndarray:
        return self._own(self._events)

    def traces(self) -> tuple[np.ndarray, np.ndarray]:
        """Which of the plan's probes this strip owns, and the surface at each (row) over time."""
        return self._probes, self.device.download(self._traces).T

    def _own(self, array: Array) -> np.ndarray:
        return self._owned_part(fetched(self.device, array, self._library))

    @property
    def _owned_rows(self) -> slice:
        """Among those that are held."""
        return slice(self.owned.start - self.held.start, self.owned.stop - self.held.start)

    def _owned_part(self, held: np.ndarray) -> np.ndarray:
        return held[self._owned_rows, ..., self.wrap : self.wrap + self.width]

    def _padded(self, rows: np.ndarray) -> np.ndarray:
        padded: np.ndarray = self._library.empty((len(rows), self.pitch), self.kernel_shape.real)
        wrap = self.wrap

        def fill(band: slice) -> None:
            wrapped = np.pad(rows[band], ((0, 0), (wrap, wrap)), "wrap") if wrap else rows[band]
            padded[band, : wrapped.shape[1]], padded[band, wrapped.shape[1] :] = wrapped, 0

        over_bands(fill, padded.shape, of=self._library)
        return padded

    def _upload(self, array: Array, field: np.ndarray) -> None:
        """Some rows at a time, so that a large sea needs no second copy on the host."""
        batch = math.ceil(_BATCH_CELLS / self.pitch)
        for first in range(0, len(field), batch):
            self.device.write(array, self._padded(field[first : first + batch]), first * self.pitch)

    def _start(self, kernel: str, *arrays: Array, bounds: Sequence[int] = ()) -> None:
        defines = {"CELLS": 1, "DOUBLE": self.kernel_shape.precision == "double", "LANES": 1}
        program = self.device.build(
            "most_start.cl", defines | {"NOT_YET": NOT_YET, "HALO_CELL": HALO_CELL}
        )
        sizes = map(np.int32, (self.pitch, len(self.held), *bounds))
        program[kernel](ceil_div(self._depth.size, _START_GROUP), _START_GROUP, *arrays, *sizes)

    def _grid_arguments(self, problem: Problem) -> tuple[Array | np.generic, ...]:
        table = np.column_stack([problem.dt / problem.dx, problem.narrowing])[self.held]
        rows = self.device.upload(
            np.pad(table, ((MARGIN, MARGIN), (0, 0))).astype(self.kernel_shape.real)
        )
        is_open = problem.edges == "open"
        sides = (0, self.width - 1) if is_open and not problem.periodic else (CLOSED, CLOSED)
        # The far end of a halo is treated as an edge too. What that spoils is stale anyway.
        ends = (0, len(self.held) - 1) if is_open else (CLOSED, CLOSED)
        sizes = map(np.int32, (self.pitch, len(self.held), *sides, *ends))
        return (self._depth, rows, self.kernel_shape.real(problem.dt / problem.dy), *sizes)

    def _record_arguments(
        self, problem: Problem, record_plan: RecordPlan
    ) -> tuple[Array | np.generic, ...]:
        real, upload = self.kernel_shape.real, self.device.upload
        rows, columns = record_plan.probes.T
        mine = np.flatnonzero((rows >= self.owned.start) & (rows < self.owned.stop))
        self._probes = mine[np.argsort(rows[mine])]
        rows, columns = rows[self._probes], columns[self._probes]
        starts = np.searchsorted(rows, np.arange(self.held.start, self.held.stop + 1))
        traces = np.zeros((record_plan.steps + 1, len(mine)), real)
        traces[0] = on_host(problem.surface[rows - self.held.start, columns])

        maps = [self.device.empty(self._depth.shape, real) for _ in range(3)]
        owned = self.wrap, self.wrap + self.width, self._owned_rows.start, self._owned_rows.stop
        self._start("start_records", self.state, *maps, bounds=owned)
        _, self._peaks, self._events = maps
        self._traces, self._alarm = upload(traces), self.device.zeros(1, np.int32)
        places = upload(starts.astype(np.int32)), upload((columns + self.wrap).astype(np.int32))
        return (*maps, self._traces, self._alarm, *places, real(record_plan.threshold_m))

    def _passes(self, steps: int) -> list[_Pass]:
        shape, end = self.kernel_shape, self.done + steps
        starts = range(self.done, end, shape.trip)
        if shape.kernel in MARCHING:
            return [(min(shape.trip, end - step), step % 2) for step in starts]
        return [(second, (step + second) % 2) for step in starts for second in (0, 1)]

    def _take(self, each: _Pass, *bands: range) -> None:
        finishes, _ = each
        for rows in bands:
            self._launch(each, rows)()
        self.state, self._spare = self._spare, self.state
        self.done += finishes
        if finishes and self.wrap:
            self._close_globe()

    def _launch(self, each: _Pass, rows: range) -> Launch:
        finishes, northward = each
        key = (each, rows, self.state)
        # A launch that records is told the step, so it cannot be used again.
        if not (launch := self._launches.get(key)) or (finishes and self._records):
            launch = self._launches[key] = self._bind(finishes, northward, rows)
        return launch

    def _bind(self, finishes: int, northward: int, rows: range) -> Launch:
        shape = self.kernel_shape
        records = (*self._records, np.int32(self.done)) if finishes and self._records else ()
        defines = {
            "BX": shape.bx,
            "CELLS": shape.cells // shape.lanes,
            "DOUBLE": shape.precision == "double",
            "LANES": shape.lanes,
            "MARGIN": MARGIN,
            "NORTHWARD": northward,
            "RECORD": bool(records),
        }
        groups = math.ceil(self.pitch / shape.columns), max(ceil_div(len(rows), shape.by), 1)
        common = self.state, self._spare, np.int32(rows.start), np.int32(rows.stop)
        if shape.kernel in MARCHING:
            defines |= {"STEPS": finishes}
            kernel = self.device.build("most_march.cl", defines)["most_march"]
            return kernel.bind(groups, shape.bx, *common, np.int32(shape.by), *self._grid, *records)
        defines |= {"BY": shape.by, "TILED": shape.kernel == "local"}
        kernel = self.device.build("most_sweep.cl", defines)["most_sweep"]
        return kernel.bind(groups, (shape.bx, shape.by), *common, *self._grid, *records)

    def _close_globe(self) -> None:
        defines = {"CELLS": 1, "DOUBLE": self.kernel_shape.precision == "double", "LANES": 1}
        program = self.device.build("most_wrap.cl", defines)
        lines, block = 3 * len(self.held), (self.wrap, 16)
        sizes = map(np.int32, (self.pitch, lines, self.width, self.wrap))
        program["most_wrap"]((1, math.ceil(lines / block[1])), block, self.state, *sizes)
