"""What the commands that run particles share: when to save, progress, and the report's end."""

import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Protocol

import typer

from labkit.errors import LabError
from labkit.parallel import DeviceGroup, TimeSplit
from labkit.workloads.particles import Particles, write_particles
from labkit.workloads.particles.files import check_destination

Until = Annotated[float, typer.Option(help="The time to stop at. 0 only reads and measures.")]
Out = Annotated[Path | None, typer.Option(help="Save the end as .csv or .hdf5.")]
Every = Annotated[float | None, typer.Option(help="Also save at multiples of this.")]
Devices = Annotated[int, typer.Option(help="Devices in each process or MPI rank.")]
Stops = list[tuple[float, Path | None]]
Watch = Callable[[Any], None]

_MOST_SNAPSHOTS = 100_000


class Run(Protocol):
    device_group: DeviceGroup

    def advance(self, until: float, watch: Watch | None = None) -> Particles: ...


def stops(source: Path, start: float, until: float, every: float | None, out: Path | None) -> Stops:
    """Each time to stop at, and where to save it. An `until` of 0 means the start."""
    found = _stops(start, until or start, every, out)
    if source.exists() and any(p and p.exists() and p.samefile(source) for _, p in found):
        raise LabError(f"saving would overwrite the input, {source}. Give --out another name.")
    return found


def _stops(start: float, until: float, every: float | None, out: Path | None) -> Stops:
    """Snapshots are numbered by their time, so that the numbers carry on in a continued run."""
    if not start <= until < math.inf:
        raise LabError(f"--until is {until}; it must be 0, or finite and from t = {start} on.")
    if out:
        check_destination(out)
    if every is None:
        return [(until, out)]
    if not out:
        raise LabError("--every needs --out, which names the snapshots.")
    if not 0 < every < math.inf or (until - start) / every > _MOST_SNAPSHOTS:
        raise LabError(f"--every is {every}; it must be positive, for {_MOST_SNAPSHOTS:,} at most.")
    # A multiple that misses either end by rounding alone is that end.
    numbers = range(math.floor(start / every + 1e-9) + 1, math.floor(until / every + 1e-9) + 1)
    saves = [(min(n * every, until), out.with_stem(f"{out.stem}-{n:04}")) for n in numbers]
    return [*saves, (until, out)]


def advance_through(run: Run, stops: Stops, describe: Callable[[Any], str]) -> TimeSplit:
    is_first_rank = run.device_group.ranks.rank == 0
    watch = progress_line(stops[-1][0], describe) if is_first_rank else None
    run.device_group.clock.restart()
    for stop, path in stops:
        reached = run.advance(stop, watch)
        if path and is_first_rank:
            write_particles(reached, path)
    return run.device_group.clock.read()


def shared_steps(now: Any) -> str:
    return f"{now.steps:,} steps, the last of {now.step:.2g}"


def progress_line(until: float | None, describe: Callable[[Any], str]) -> Watch:
    """One line that a terminal redraws. Logs and MPI jobs get a new one every few seconds."""
    is_terminal = sys.stderr.isatty()
    shown = -math.inf

    def show(now: Any) -> None:
        nonlocal shown
        arrived = until is not None and now.time >= until
        if arrived or time.monotonic() - shown > (0.2 if is_terminal else 5):
            shown = time.monotonic()
            goal = "" if until is None else f" of {until:g}"
            line = f"t = {now.time:.6g}{goal}, {describe(now)}"
            redrawn = is_terminal and not arrived
            print(
                f"{line:<79}" if is_terminal else line,
                end="\r" if redrawn else "\n",
                file=sys.stderr,
            )

    return show


def energy_report(before: Any, after: Any) -> dict[str, float]:
    # The total can be near zero while its parts are not.
    scale = max(abs(before.total), *(abs(part) / 100 for part in vars(before).values())) or 1
    return {
        "energy_start": before.total,
        "energy_end": after.total,
        "energy_error": abs(after.total - before.total) / scale,
        **vars(after),
    }


def devices_report(group: DeviceGroup, split: TimeSplit, *notes: str | None) -> dict[str, Any]:
    sharing = group.sharing and f"{group.sharing}, so these times show no speed-up."
    return {
        **vars(split),
        "device": group.devices[0].info.name,
        "devices": group.size,
        "ranks": group.ranks.size,
        "notes": [note for note in (sharing, *notes) if note],
    }


def print_report(report: dict[str, Any], work: str | None) -> None:
    """`work` says what was done, if anything was."""
    lines = [
        "{particles:,} particles at t = {time:g}, on {devices} × {device}",
        "energy {energy_start:.12g} → {energy_end:.12g}, a relative change of {energy_error:.1e}",
    ]
    if work:
        times = "{kernel_ms:,.0f} ms in kernels, {transfer_ms:,.0f} in transfers, "
        lines.append(work + ": " + times + "{host_ms:,.0f} on the host")
    print(*(line.format(**report) for line in lines), *report["notes"], sep="\n")
