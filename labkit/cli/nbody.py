"""labkit nbody."""

import math
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from labkit.cli import common
from labkit.errors import LabError, unknown
from labkit.parallel import Team, open_team, world
from labkit.workloads.nbody.hermite import MAX_STEPS, Hermite, Progress
from labkit.workloads.particles import Particles, plummer, read_particles, write_particles
from labkit.workloads.particles.files import check_destination

_METHODS = ("hermite",)
_MOST_SNAPSHOTS = 100_000
_DOUBTFUL_ENERGY_ERROR = 1e-3


def command(
    file: Annotated[Path, typer.Argument(help="Text, Gadget, HDF5 or Tipsy; or the word plummer.")],
    until: Annotated[float, typer.Option(help="The time to stop at. 0 only reads and measures.")],
    method: Annotated[str, typer.Option(help=" or ".join(_METHODS) + ".")] = "hermite",
    precision: Annotated[
        str | None, typer.Option(help="single, double-single (the default) or double.")
    ] = None,
    softening: Annotated[float | None, typer.Option(help="Plummer's. [default: 0]")] = None,
    eta: Annotated[float | None, typer.Option(help="Accuracy: errors go as its square.")] = None,
    gravity: Annotated[
        float | None, typer.Option(help="G in the file's units. [default: 1]")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Save the end as .csv or .hdf5.")] = None,
    every: Annotated[float | None, typer.Option(help="Also save at multiples of this.")] = None,
    particles: Annotated[int | None, typer.Option(help="For plummer. [default: 1024]")] = None,
    seed: Annotated[int, typer.Option(min=0, help="For plummer.")] = 0,
    max_steps: Annotated[float, typer.Option(help="Stop if a binary needs more.")] = MAX_STEPS,
    device: common.DeviceName = None,
    devices: Annotated[int, typer.Option(help="Devices in each process or MPI rank.")] = 1,
    json: common.Json = False,
) -> None:
    """Integrate gravitating particles. A snapshot that labkit saved as HDF5 brings its settings."""
    with world().ending_together():
        if method not in _METHODS:
            raise unknown("method", method, _METHODS)
        start = _start(file, particles, seed)
        stops = _stops(start.time, until or start.time, every, out)
        if file.exists() and any(
            path and path.exists() and path.samefile(file) for _, path in stops
        ):
            raise LabError(f"saving would overwrite the input, {file}. Give --out another name.")
        given = {"precision": precision, "softening": softening, "eta": eta, "gravity": gravity}
        chosen = {name: start.settings.get(name) if v is None else v for name, v in given.items()}
        settings: dict[str, Any] = {name: v for name, v in chosen.items() if v is not None}
        report = _integrate(start, stops, settings, max_steps, open_team(device, devices))
        if world().rank == 0:
            (common.print_json if json else _print)(report)


def _start(file: Path, count: int | None, seed: int) -> Particles:
    if str(file).lower() == "plummer" and not file.is_file():
        return plummer(1024 if count is None else count, seed)
    if count is not None:
        raise LabError(f"--particles is for plummer; {file} has its own.")
    return read_particles(file)


def _stops(
    start: float, until: float, every: float | None, out: Path | None
) -> list[tuple[float, Path | None]]:
    """Each time to stop at, and where to save it. Numbers follow time, across continued runs."""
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


def _integrate(
    start: Particles,
    stops: list[tuple[float, Path | None]],
    settings: dict[str, Any],
    max_steps: float,
    team: Team,
) -> dict[str, Any]:
    run = Hermite(start, **settings, max_steps=max_steps, device=team)
    before = run.energy()
    until, is_first_rank = stops[-1][0], team.ranks.rank == 0
    watch = _progress_line(until) if is_first_rank else None
    team.clock.restart()
    for stop, path in stops:
        reached = run.advance(stop, watch)
        if path and is_first_rank:
            write_particles(reached, path)
    split = team.clock.read()
    moved = until > start.time
    after = run.energy() if moved else before
    # The total can be near zero while its parts are not.
    error = abs(after.total - before.total) / (max(abs(before.total), before.kinetic / 100) or 1)
    if error > _DOUBTFUL_ENERGY_ERROR and is_first_rank:
        warnings.warn(
            f"the energy changed by {error:.1e} of itself, so do not trust this run. Lower --eta, "
            "raise --precision, or give a --softening.",
            stacklevel=1,
        )
    return {
        "particles": len(start),
        "time": until,
        "energy_start": before.total,
        "energy_end": after.total,
        "energy_error": error,
        "kinetic": after.kinetic,
        "potential": after.potential,
        **run.settings,
        "block_steps": run.progress.block_steps,
        "pairs": run.progress.pairs,
        **vars(split),
        "device": team.devices[0].info.name,
        "devices": team.size,
        "ranks": team.ranks.size,
        "notes": _notes(run, moved),
    }


def _notes(run: Hermite, moved: bool) -> list[str]:
    sharing = run.team.sharing and f"{run.team.sharing}, so these times show no speed-up."
    return [note for note in (sharing, moved and run.bottleneck()) if note]


def _progress_line(until: float) -> Callable[[Progress], None]:
    """One line that a terminal redraws. Logs and MPI jobs get a new one every few seconds."""
    is_terminal = sys.stderr.isatty()
    shown = -math.inf

    def show(now: Progress) -> None:
        nonlocal shown
        arrived = now.time >= until
        if arrived or time.monotonic() - shown > (0.2 if is_terminal else 5):
            shown = time.monotonic()
            line = (
                f"t = {now.time:.6g} of {until:g}, {now.block_steps:,} block steps, "
                f"shortest step {now.shortest_step:.2g}"
            )
            redrawn = is_terminal and not arrived
            print(
                f"{line:<79}" if is_terminal else line,
                end="\r" if redrawn else "\n",
                file=sys.stderr,
            )

    return show


def _print(report: dict[str, Any]) -> None:
    print(
        "{particles:,} particles at t = {time:g}, on {devices} × {device}\n"
        "energy {energy_start:.12g} → {energy_end:.12g}, a relative change of {energy_error:.1e}".format(
            **report
        )
    )
    if report["block_steps"]:
        print(
            "{block_steps:,} block steps and {pairs:.3g} pairs: {kernel_ms:,.0f} ms in kernels, "
            "{transfer_ms:,.0f} in transfers, {host_ms:,.0f} on the host".format(**report)
        )
    for note in report["notes"]:
        print(note)
