"""A command's way through a run: when it saves, and how it stops when it is asked to."""

import math
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from labkit.commands.outputs import check_output, saving
from labkit.commands.stopping import StopRequest, stopped_path
from labkit.errors import LabError
from labkit.parallel import TimeSplit, world
from labkit.workloads.particles.files import writer_for
from labkit.workloads.particles.progress import ProgressCallback
from labkit.workloads.particles.reporting import progress_line
from labkit.workloads.particles.run import Run

Until = Annotated[float, typer.Option(help="The time to stop at. 0 only reads and measures.")]
Out = Annotated[Path | None, typer.Option(help="Save the end as .csv or .hdf5.")]
Every = Annotated[float | None, typer.Option(help="Also save at multiples of this.")]
Devices = Annotated[int, typer.Option(help="Devices in each process or MPI rank.")]

_MOST_SNAPSHOTS = 100_000


@dataclass(frozen=True)
class Schedule:
    """What `labkit COMMAND` was asked to save. It is checked before anything is computed."""

    command: str
    source: Path
    start: float
    until: float
    every: float | None
    out: Path | None
    overwrite: bool

    def __post_init__(self) -> None:
        start, until, every = self.start, self.until, self.every
        if not start <= until < math.inf:
            raise LabError(f"--until is {until}; it must be 0, or finite and from t = {start} on.")
        if self.out:
            writer_for(self.out)
            check_output(self.out, self.source)
        if every is None:
            return
        if not self.out:
            raise LabError("--every needs --out, which names the snapshots.")
        if not 0 < every < math.inf or (until - start) / every > _MOST_SNAPSHOTS:
            raise LabError(
                f"--every is {every}; it must be positive, for {_MOST_SNAPSHOTS:,} at most."
            )
        for _, path in self._snapshots():
            if path.exists():
                check_output(path, self.source)

    def follow(self, run: Run, request: StopRequest) -> TimeSplit:
        watch = heeding(request, run, progress_line(self.until))
        run.device_group.clock.restart()
        for time, path in [*self._snapshots(), (self.until, self.out)]:
            if not request.status:
                run.advance(time, watch)
            if run.particles.time < time:
                self.exit_early(run, request)
            if path:
                self._save(run, path)
        return run.device_group.clock.read()

    def exit_early(self, run: Run, request: StopRequest) -> None:
        self._save(run, path := stopped_path(self.out, self.command, ".hdf5"))
        options = {"until": self.until, "every": self.every, "out": self.out}
        given = (f"--{name}={value}" for name, value in options.items() if value is not None)
        again = shlex.join(["labkit", self.command, str(path), *given])
        if world().rank == 0:
            print(f"Stopped at t = {run.particles.time:g}. To go on: {again}", file=sys.stderr)
        world().barrier()  # a launcher may end the whole job as soon as one rank has gone
        sys.exit(request.status)

    def _snapshots(self) -> list[tuple[float, Path]]:
        """They are numbered by their time, so that the numbers carry on in a continued run."""
        if not (self.every and self.out):
            return []
        # A multiple that misses either end by rounding alone is that end.
        first, last = (math.floor(time / self.every + 1e-9) for time in (self.start, self.until))
        return [
            (min(n * self.every, self.until), self.out.with_stem(f"{self.out.stem}-{n:04}"))
            for n in range(first + 1, last + 1)
        ]

    def _save(self, run: Run, path: Path) -> None:
        if world().rank == 0:
            with saving(path, self.overwrite) as draft:
                writer_for(path)(run.particles, draft)


def heeding(request: StopRequest, run: Run, show: ProgressCallback) -> ProgressCallback:
    """A `watch` that shows the progress, and stops the run once a signal has asked for that."""

    def watch(now: Any) -> None:
        show(now)
        if request.asked():
            run.stop()

    return watch
