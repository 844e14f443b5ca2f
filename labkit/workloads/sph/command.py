"""labkit sph."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from labkit.commands import common
from labkit.commands.outputs import Overwrite
from labkit.commands.stopping import StopRequest, stop_on_signal
from labkit.devices.discovery import DOUBLE
from labkit.errors import LabError, unknown
from labkit.files.paths import user_path
from labkit.parallel import DeviceGroup, open_device_group, world
from labkit.workloads.particles import Particles, read_particles, reporting, saving
from labkit.workloads.particles.room import check_run_fits
from labkit.workloads.particles.run import only_given, saved_method
from labkit.workloads.particles.shared_steps import MAX_STEPS
from labkit.workloads.sph import Sph, evrard, sedov, sod, white_dwarf
from labkit.workloads.sph.run import RELAXATION

_STAR = "white-dwarf"
_PROBLEMS: dict[str, Callable[..., Particles]] = {
    _STAR: white_dwarf,
    "evrard": evrard,
    "sod": sod,
    "sedov": sedov,
}
_PARTICLES = 10_000
_DOUBTFUL_ENERGY_ERROR = 0.01


def _option(words: str) -> Any:
    return typer.Option(help=words)


def command(
    problem: Annotated[Path, typer.Argument(help=", ".join(_PROBLEMS) + ", or a particle file.")],
    until: saving.Until,
    particles: Annotated[int | None, _option(f"For a problem. [default: {_PARTICLES}]")] = None,
    mass: Annotated[float | None, _option("The white dwarf's, in suns. [default: 0.9]")] = None,
    relax: Annotated[
        float | None,
        _option(f"Dynamical times to settle first. [default: {RELAXATION:g} for {_STAR}]"),
    ] = None,
    eos: Annotated[str | None, _option("ideal, polytrope or degenerate.")] = None,
    gamma: Annotated[float | None, _option("Adiabatic index. [default: 5/3]")] = None,
    polytropic_constant: Annotated[float | None, _option("K in P = K rho^gamma.")] = None,
    electron_weight: Annotated[float | None, _option("Nucleons an electron. [default: 2]")] = None,
    gravity: Annotated[float | None, _option("G, or 0. [default: the file's, or 1]")] = None,
    softening: Annotated[float | None, _option("Plummer's. [default: from the spacing]")] = None,
    theta: Annotated[float | None, _option("The tree's opening angle. [default: 0.7]")] = None,
    box: Annotated[str | None, _option("A periodic box's edge, or three as X,Y,Z.")] = None,
    neighbours: Annotated[float | None, _option("In a smoothing sphere. [default: 58]")] = None,
    viscosity: Annotated[float | None, _option("Alpha. [default: 1]")] = None,
    courant: Annotated[float | None, _option("The step's safety factor. [default: 0.3]")] = None,
    out: saving.Out = None,
    every: saving.Every = None,
    overwrite: Overwrite = False,
    max_steps: Annotated[float, _option("Stop if the run needs more.")] = MAX_STEPS,
    device: common.DeviceName = None,
    devices: saving.Devices = 1,
    decimal: common.Decimal = None,
    json: common.Json = False,
) -> None:
    """Evolve a gas by SPH. A snapshot that labkit saved as HDF5 brings its settings."""
    with world().ending_together():
        name = None if user_path(problem).is_file() else str(problem).lower().replace("_", "-")
        group = open_device_group(device or DOUBLE, devices)
        start = _start(problem, name, particles, mass, electron_weight, decimal, group)
        schedule = saving.Schedule(
            "sph", problem, start.time, until or start.time, every, out, overwrite
        )
        run = Sph(
            start,
            max_steps=max_steps,
            device=group,
            eos=eos,
            gamma=gamma,
            polytropic_constant=polytropic_constant,
            electron_weight=electron_weight,
            gravity=gravity,
            softening=softening,
            theta=theta,
            box=None if box is None else box.split(","),
            neighbours=neighbours,
            viscosity=viscosity,
            courant=courant,
        )
        if relax is None:
            is_new_star = name == _STAR and until > 0
            relax = RELAXATION if is_new_star else float(start.settings.get("relax", 0))
        with stop_on_signal(world()) as request:
            if relax:
                show = reporting.progress_line(None, "relaxing, ")
                if "relax" in run.relax(relax, saving.heeding(request, run, show)).settings:
                    schedule.exit_early(run, request)
            report = _evolve(run, schedule, request, is_foreign=saved_method(start) != "sph")
        if run.physics.gravity:
            report["notes"] += reporting.gravity_notes(start, gravity)
        reporting.tell(report, json, _DOUBTFUL_ENERGY_ERROR, "Lower --courant or --theta.")


def _start(
    file: Path,
    name: str | None,
    count: int | None,
    mass: float | None,
    weight: float | None,
    decimal: str | None,
    group: DeviceGroup,
) -> Particles:
    if mass is not None and name != _STAR:
        raise LabError(f"--mass is for {_STAR}.")
    if name in _PROBLEMS:
        star = {"mass": mass, "electron_weight": weight} if name == _STAR else {}
        count = _PARTICLES if count is None else count
        check_run_fits(count, "sph", group)
        return _PROBLEMS[name](count, **only_given(star))
    if str(file) == file.stem and not file.exists():
        raise unknown("problem or file", str(file), _PROBLEMS)
    if count is not None:
        raise LabError(f"--particles is for the built-in problems; {file} has its own.")
    return read_particles(file, decimal=decimal)


def _evolve(
    run: Sph, schedule: saving.Schedule, request: StopRequest, is_foreign: bool
) -> dict[str, Any]:
    before, phases, heat = run.energy(), run.phase_ms, run.particles.internal_energy
    notes = []
    if is_foreign and heat is not None and heat.any() and (cold := np.count_nonzero(heat == 0)):
        notes.append(f"{cold:,} particles had no internal energy, and were taken as cold gas.")
    split = schedule.follow(run, request)
    phases = {phase: total - phases[phase] for phase, total in run.phase_ms.items()}
    if run.bisected:
        notes.append(f"A smoothing length was found by bisection {run.bisected:,} times.")
    if run.unsolved:
        notes.append(f"A smoothing length had no solution {run.unsolved:,} times.")
    report = reporting.report_on(run, before, split)
    return report | {
        "half_mass_radius": run.half_mass_radius,
        **run.physics.settings,
        "steps": run.progress.steps,
        "bisected": run.bisected,
        "unsolved": run.unsolved,
        "phase_ms": phases,
        "notes": report["notes"] + notes,
    }
