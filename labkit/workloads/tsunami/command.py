"""labkit tsunami."""

import sys
from pathlib import Path
from typing import Annotated

import typer
import xarray as xr

from labkit.api.progress import progress
from labkit.commands import common
from labkit.errors import LabError
from labkit.parallel import world
from labkit.workloads.tsunami import read_grid, simulate
from labkit.workloads.tsunami.sources.reading import read_source

_REPORTED = ("steps", "time_step_s", "min_depth_m", "dried_cells", "deepened_cells", "notes")


def command(
    grid: Annotated[Path, typer.Argument(help="NetCDF, ESRI ASCII, GeoClaw, Surfer or xyz.")],
    source: Annotated[Path, typer.Argument(help="Faults, dtopo, or with --surface a grid.")],
    hours: Annotated[float, typer.Option(help="How long to follow the wave.")],
    gauge: Annotated[list[str] | None, typer.Option(metavar="LON,LAT", help="Repeatable.")] = None,
    region: Annotated[str | None, typer.Option(metavar="W,E,S,N", help="Crop the grid.")] = None,
    refine: Annotated[int, typer.Option(help="Split each cell this many ways a side.")] = 1,
    out: Annotated[Path | None, typer.Option(help="Save maps and traces as NetCDF.")] = None,
    frames: Annotated[int, typer.Option(help="Pictures of the surface to save.")] = 0,
    surface: Annotated[
        bool, typer.Option("--surface", help="SOURCE is a grid of initial heights.")
    ] = False,
    reference: Annotated[str | None, typer.Option(help="The point that places a fault.")] = None,
    units: Annotated[str | None, typer.Option(help="Of faults, as length=km,slip=m.")] = None,
    slips: Annotated[str | None, typer.Option(help="Unit sources, as acsza31=19.5,...")] = None,
    positive: Annotated[str | None, typer.Option(help="The grid's sign: up or down.")] = None,
    no_data: Annotated[str | None, typer.Option(help="Fill gaps: land or nearest.")] = None,
    coordinates: Annotated[str | None, typer.Option(help="degrees or metres.")] = None,
    variable: Annotated[str | None, typer.Option(help="Which NetCDF variable to read.")] = None,
    min_depth: Annotated[float | None, typer.Option(help="Shallower water is land (m).")] = None,
    edges: Annotated[str, typer.Option(help="open or wall.")] = "open",
    precision: Annotated[str, typer.Option(help="single or double.")] = "single",
    kernel: Annotated[str | None, typer.Option(help="plain, local, fused or multistep.")] = None,
    device: common.DeviceName = None,
    devices: Annotated[int, typer.Option(help="Devices in each process or MPI rank.")] = 1,
    decimal: common.Decimal = None,
    json: common.Json = False,
) -> None:
    """Propagate a tsunami over real bathymetry. It models no run-up."""
    with world().ending_together():
        gauges = [_numbers("--gauge", text, "LON,LAT") for text in gauge or ()]
        box = None if region is None else _numbers("--region", region, "W,E,S,N")
        if out:
            _check_out(out, grid, source)
        options = {"reference": reference, "units": units, "slips": slips}
        start = read_source(source, surface, coordinates, decimal, **options)
        depth = read_grid(
            grid,
            region=box,
            positive=positive,
            no_data=no_data,
            coordinates=coordinates,
            variable=variable,
            decimal=decimal,
        )
        with progress("tsunami", 100) as report:
            run = simulate(
                depth,
                start,
                hours,
                gauges=gauges,
                refine=refine,
                frames=frames,
                min_depth_m=min_depth,
                edges=edges,
                precision=precision,
                kernel=kernel,
                device=device,
                devices=devices,
                progress=lambda done, steps: report(100 * done // max(steps, 1)),
            )
    if world().rank == 0:
        _print(run, gauges, json)
        if out:
            try:
                run.to_netcdf(out)
            except OSError as error:
                raise LabError(f"cannot write {out}: {error.strerror}.") from error


def _numbers(option: str, text: str, form: str) -> list[float]:
    try:
        numbers = [float(word) for word in text.replace("−", "-").replace("/", ",").split(",")]
    except ValueError:
        numbers = []
    if len(numbers) != len(form.split(",")):
        raise LabError(f"{option}={text} is not {form}, as plain numbers between commas.")
    return numbers


def _check_out(out: Path, *inputs: Path) -> None:
    if out.is_dir() or not out.parent.is_dir():
        raise LabError(f"--out={out} must name a file in a folder that exists.")
    if out.resolve() in [path.resolve() for path in inputs]:
        raise LabError(f"--out={out} would overwrite an input. Choose another name.")


def _print(run: xr.Dataset, gauges: list[list[float]], json: bool) -> None:
    names = [*reversed(run["depth"].dims), "crest_m", "crest_minutes"]
    crests = zip(gauges, run["crest_m"].values, run["crest_minutes"].values, strict=True)
    rows = [(*place, float(crest), float(minutes)) for place, crest, minutes in crests]
    highest = float(run["max_height"].max())
    print(run.notes, file=sys.stderr)
    if json:
        about = {key: run.attrs[key] for key in (*_REPORTED, "device")}
        listed = [dict(zip(names, row, strict=True)) for row in rows]
        common.print_json({"gauges": listed, "max_height_m": highest, **about})
        return
    height, width = run["depth"].shape
    print(
        f"{run.steps:,} steps of {run.time_step_s:.3g} s on {width:,} × {height:,} cells, on "
        f"{run.attrs['device']}. The sea rose by at most {highest:.3g} m."
    )
    if rows:
        common.print_table(list(map(str, names)), rows)
