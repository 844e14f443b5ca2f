"""labkit nbody."""

from pathlib import Path
from typing import Annotated, Any

import typer

from labkit.commands import common
from labkit.commands.outputs import Overwrite
from labkit.commands.stopping import stop_on_signal
from labkit.devices.discovery import DOUBLE
from labkit.errors import LabError, unknown
from labkit.parallel import DeviceGroup, open_device_group, world
from labkit.workloads.nbody.hermite import Hermite
from labkit.workloads.nbody.problem import check_pairs
from labkit.workloads.particles import Particles, plummer, read_particles, reporting, saving
from labkit.workloads.particles.room import check_run_fits
from labkit.workloads.particles.run import only_given, saved_method, saved_settings
from labkit.workloads.particles.state import check_count
from labkit.workloads.tree import Leapfrog

_METHODS = {"hermite": Hermite, "tree": Leapfrog}
_OWN_SETTINGS = {"hermite": ("precision",), "tree": ("theta", "quadrupole", "dt")}
_REMEDY = {
    "hermite": "Lower --eta, raise --precision, or give a --softening.",
    "tree": "Lower --eta, --dt or --theta, or give a --softening.",
}
_DOUBTFUL_ENERGY_ERROR = 1e-3


def command(
    file: Annotated[Path, typer.Argument(help="Text, Gadget, HDF5 or Tipsy; or the word plummer.")],
    until: saving.Until,
    method: Annotated[str | None, typer.Option(help="hermite (the default) or tree.")] = None,
    precision: Annotated[
        str | None, typer.Option(help="single, double-single or double. [default: by N]")
    ] = None,
    softening: Annotated[float | None, typer.Option(help="Plummer's. [default: 0]")] = None,
    eta: Annotated[float | None, typer.Option(help="Accuracy: errors go as its square.")] = None,
    gravity: Annotated[float | None, typer.Option(help="G. [default: the file's, or 1]")] = None,
    theta: Annotated[
        float | None, typer.Option(help="The tree's opening angle. [default: 0.5]")
    ] = None,
    quadrupole: Annotated[
        bool | None, typer.Option("--quadrupole/--monopole", help="The tree's highest term.")
    ] = None,
    dt: Annotated[float | None, typer.Option(help="A fixed step, for the tree.")] = None,
    out: saving.Out = None,
    every: saving.Every = None,
    overwrite: Overwrite = False,
    particles: Annotated[int | None, typer.Option(help="For plummer. [default: 1024]")] = None,
    seed: Annotated[int, typer.Option(min=0, help="For plummer.")] = 0,
    max_steps: Annotated[float | None, typer.Option(help="Stop if a binary needs more.")] = None,
    device: common.DeviceName = None,
    devices: saving.Devices = 1,
    decimal: common.Decimal = None,
    json: common.Json = False,
) -> None:
    """Integrate gravitating particles. A snapshot that labkit saved as HDF5 brings its settings."""
    with world().ending_together():
        if method is not None and method not in _METHODS:
            raise unknown("method", method, _METHODS)
        group = open_device_group(device or DOUBLE, devices)
        if str(file).lower() == "plummer" and not file.is_file():
            start = _sphere(1024 if particles is None else particles, seed, method, group)
        elif particles is None:
            start = read_particles(file, decimal=decimal)
        else:
            raise LabError(f"--particles is for plummer; {file} has its own.")
        method = method or ("tree" if saved_method(start) == "tree" else "hermite")
        schedule = saving.Schedule(
            "nbody", file, start.time, until or start.time, every, out, overwrite
        )
        shared = {"softening": softening, "gravity": gravity, "eta": eta, "max_steps": max_steps}
        own = {"precision": precision, "theta": theta, "quadrupole": quadrupole, "dt": dt}
        settings = _settings(start, method, {**shared, **own})
        run = _METHODS[method](start, **settings, device=group)
        report = {"method": method, **_integrate(run, schedule)}
        report["notes"] += reporting.gravity_notes(start, gravity)
        reporting.tell(report, json, _DOUBTFUL_ENERGY_ERROR, _REMEDY[method])


def _sphere(count: int, seed: int, method: str | None, group: DeviceGroup) -> Particles:
    """Too many are refused before they are drawn."""
    check_count(count, "the Plummer sphere")
    if method != "tree":
        check_pairs(count, count)
    check_run_fits(count, method or "hermite", group)
    return plummer(count, seed)


def _settings(start: Particles, method: str, options: dict[str, Any]) -> dict[str, Any]:
    """The options given, and for the rest what the snapshot has that this method can use."""
    given = only_given(options)
    for other, names in _OWN_SETTINGS.items():
        if other != method and (foreign := [name for name in names if name in given]):
            raise LabError(f"--{foreign[0]} is for --method {other}; this run's is {method}.")
    saved = saved_settings(start, saved_method(start), ["softening", "gravity"])
    saved |= saved_settings(start, method, ["eta", *_OWN_SETTINGS[method]])
    if "eta" in given:
        saved.pop("dt", None)
    return saved | given


def _integrate(run: Hermite | Leapfrog, schedule: saving.Schedule) -> dict[str, Any]:
    with stop_on_signal(world()) as request:
        before = run.energy()
        split = schedule.follow(run, request)
    report = reporting.report_on(run, before, split) | run.settings
    if isinstance(run, Leapfrog):
        return report | {"steps": run.progress.steps}
    if run.progress.steps and (note := run.bottleneck()):
        report["notes"].append(note)
    return report | {"block_steps": run.progress.block_steps, "pairs": run.progress.pairs}
