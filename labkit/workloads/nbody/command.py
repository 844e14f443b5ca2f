"""labkit nbody."""

from pathlib import Path
from typing import Annotated, Any

import typer

from labkit.commands import common
from labkit.errors import LabError, unknown
from labkit.parallel import open_device_group, world
from labkit.workloads.nbody.hermite import Hermite
from labkit.workloads.particles import Particles, plummer, read_particles
from labkit.workloads.particles import command_steps as runs
from labkit.workloads.particles.run import only_given, saved_method, saved_settings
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
    until: runs.Until,
    method: Annotated[str | None, typer.Option(help="hermite (the default) or tree.")] = None,
    precision: Annotated[
        str | None, typer.Option(help="single, double-single (the default) or double.")
    ] = None,
    softening: Annotated[float | None, typer.Option(help="Plummer's. [default: 0]")] = None,
    eta: Annotated[float | None, typer.Option(help="Accuracy: errors go as its square.")] = None,
    gravity: Annotated[
        float | None, typer.Option(help="G in the file's units. [default: 1]")
    ] = None,
    theta: Annotated[
        float | None, typer.Option(help="The tree's opening angle. [default: 0.5]")
    ] = None,
    quadrupole: Annotated[
        bool | None, typer.Option("--quadrupole/--monopole", help="The tree's highest term.")
    ] = None,
    dt: Annotated[float | None, typer.Option(help="A fixed step, for the tree.")] = None,
    out: runs.Out = None,
    every: runs.Every = None,
    particles: Annotated[int | None, typer.Option(help="For plummer. [default: 1024]")] = None,
    seed: Annotated[int, typer.Option(min=0, help="For plummer.")] = 0,
    max_steps: Annotated[float | None, typer.Option(help="Stop if a binary needs more.")] = None,
    device: common.DeviceName = None,
    devices: runs.Devices = 1,
    decimal: common.Decimal = None,
    json: common.Json = False,
) -> None:
    """Integrate gravitating particles. A snapshot that labkit saved as HDF5 brings its settings."""
    with world().ending_together():
        if method is not None and method not in _METHODS:
            raise unknown("method", method, _METHODS)
        start = _start(file, particles, seed, decimal)
        method = method or ("tree" if saved_method(start) == "tree" else "hermite")
        stops = runs.stops(file, start.time, until, every, out)
        shared = {"softening": softening, "gravity": gravity, "eta": eta, "max_steps": max_steps}
        own = {"precision": precision, "theta": theta, "quadrupole": quadrupole, "dt": dt}
        settings = _settings(start, method, {**shared, **own})
        run = _METHODS[method](start, **settings, device=open_device_group(device, devices))
        report = {"method": method, **_integrate(run, stops)}
        runs.tell(report, json, _DOUBTFUL_ENERGY_ERROR, _REMEDY[method])


def _start(file: Path, count: int | None, seed: int, decimal: str | None) -> Particles:
    if str(file).lower() == "plummer" and not file.is_file():
        return plummer(1024 if count is None else count, seed)
    if count is not None:
        raise LabError(f"--particles is for plummer; {file} has its own.")
    return read_particles(file, decimal=decimal)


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


def _integrate(run: Hermite | Leapfrog, stops: runs.Stops) -> dict[str, Any]:
    before = run.energy()
    report = runs.report_on(run, before, runs.advance_through(run, stops)) | run.settings
    if isinstance(run, Leapfrog):
        return report | {"steps": run.progress.steps}
    if run.progress.steps and (note := run.bottleneck()):
        report["notes"].append(note)
    return report | {"block_steps": run.progress.block_steps, "pairs": run.progress.pairs}
