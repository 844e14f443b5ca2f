"""What the commands that run particles share: when to save, progress, and the report's end."""

import math
import sys
import time
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from labkit.commands.common import print_json
from labkit.commands.outputs import check_output
from labkit.errors import LabError
from labkit.parallel import TimeSplit, world
from labkit.workloads.particles import write_particles
from labkit.workloads.particles.files import writer_for
from labkit.workloads.particles.progress import BlockProgress, ProgressCallback, StepProgress
from labkit.workloads.particles.run import Run

Until = Annotated[float, typer.Option(help="The time to stop at. 0 only reads and measures.")]
Out = Annotated[Path | None, typer.Option(help="Save the end as .csv or .hdf5.")]
Every = Annotated[float | None, typer.Option(help="Also save at multiples of this.")]
Devices = Annotated[int, typer.Option(help="Devices in each process or MPI rank.")]
Stops = list[tuple[float, Path | None]]

_MOST_SNAPSHOTS = 100_000
_PROGRESS = {
    StepProgress: "{steps:,} steps, the last of {step:.2g}",
    BlockProgress: "{block_steps:,} block steps, shortest step {shortest_step:.2g}",
}
_WORK = {
    "steps": "{steps:,} steps",
    "block_steps": "{block_steps:,} block steps and {pairs:.3g} pairs",
}


def stops(source: Path, start: float, until: float, every: float | None, out: Path | None) -> Stops:
    """Each time to stop at, and where to save it. An `until` of 0 means the start.

    Snapshots are numbered by their time, so that the numbers carry on in a continued run.
    """
    until = until or start
    if not start <= until < math.inf:
        raise LabError(f"--until is {until}; it must be 0, or finite and from t = {start} on.")
    if out:
        writer_for(out)
        check_output(out, source)
    if every is None:
        return [(until, out)]
    if not out:
        raise LabError("--every needs --out, which names the snapshots.")
    if not 0 < every < math.inf or (until - start) / every > _MOST_SNAPSHOTS:
        raise LabError(f"--every is {every}; it must be positive, for {_MOST_SNAPSHOTS:,} at most.")
    # A multiple that misses either end by rounding alone is that end.
    numbers = range(math.floor(start / every + 1e-9) + 1, math.floor(until / every + 1e-9) + 1)
    saves = [(min(n * every, until), out.with_stem(f"{out.stem}-{n:04}")) for n in numbers]
    for path in (path for _, path in saves if path.exists()):
        check_output(path, source)
    return [*saves, (until, out)]


def advance_through(run: Run, stops: Stops) -> TimeSplit:
    watch = progress_line(stops[-1][0])
    run.device_group.clock.restart()
    for stop, path in stops:
        reached = run.advance(stop, watch)
        if path and world().rank == 0:
            write_particles(reached, path)
    return run.device_group.clock.read()


def progress_line(until: float | None, doing: str = "") -> ProgressCallback:
    """One line that a terminal redraws. Logs and MPI jobs get a new one every few seconds."""
    is_terminal = sys.stderr.isatty()
    shown = -math.inf

    def show(now: StepProgress | BlockProgress) -> None:
        nonlocal shown
        arrived = until is not None and now.time >= until
        is_due = arrived or time.monotonic() - shown > (0.2 if is_terminal else 5)
        if is_due and world().rank == 0:
            shown = time.monotonic()
            goal = "" if until is None else f" of {until:g}"
            line = f"t = {now.time:.6g}{goal}, {doing}{_PROGRESS[type(now)].format(**vars(now))}"
            redrawn = is_terminal and not arrived
            print(
                f"{line:<79}" if is_terminal else line,
                end="\r" if redrawn else "\n",
                file=sys.stderr,
            )

    return show


def report_on(run: Run, before: Any, split: TimeSplit) -> dict[str, Any]:
    """What every method reports. `before` is the energy at the start."""
    after, group = run.energy() if run.progress.steps else before, run.device_group
    # The total can be near zero while its parts are not.
    scale = max(abs(before.total), *(abs(part) / 100 for part in vars(before).values())) or 1
    return {
        "particles": len(run.particles),
        "time": run.particles.time,
        "energy_start": before.total,
        "energy_end": after.total,
        "energy_error": abs(after.total - before.total) / scale,
        **vars(after),
        **vars(split),
        "device": group.devices[0].info.name,
        "devices": group.size,
        "ranks": group.ranks.size,
        "notes": [f"{group.sharing}, so these times show no speed-up."] if group.sharing else [],
    }


def tell(report: dict[str, Any], json: bool, doubtful_error: float, remedy: str) -> None:
    """Print the report, with a warning if the energy changed by more than `doubtful_error`."""
    if world().rank > 0:
        return
    if (error := report["energy_error"]) > doubtful_error:
        doubt = f"the energy changed by {error:.1e} of itself, so do not trust this run."
        warnings.warn(f"{doubt} {remedy}", stacklevel=1)
    if json:
        print_json(report)
        return
    times = "{kernel_ms:,.0f} ms in kernels, {transfer_ms:,.0f} in transfers, "
    times += "{host_ms:,.0f} on the host"
    lines = [
        "{particles:,} particles at t = {time:g}, on {devices} × {device}",
        "energy {energy_start:.12g} → {energy_end:.12g}, a relative change of {energy_error:.1e}",
        *(f"{work}: {times}" for key, work in _WORK.items() if report.get(key)),
    ]
    if "thermal" in report:
        lines.append("kinetic {kinetic:.6g}, thermal {thermal:.6g}, potential {potential:.6g}")
    print(*(line.format(**report) for line in lines), *report["notes"], sep="\n")
