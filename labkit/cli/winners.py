"""labkit winners."""

from pathlib import Path
from typing import Annotated

import typer

from labkit.api.production import winners
from labkit.commands import common, judging
from labkit.errors import LabError
from labkit.experiment.parameter import spelled
from labkit.files.paths import user_path


def command(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE... [NAME=V1,V2]...", help="Results, and the rows to select."),
    ],
    objective: judging.ObjectiveName = None,
    direction: judging.Direction = None,
    sizes: judging.SizeNames = None,
    lookup: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=V", help="A size to find the nearest to. Repeat for each side."),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write a .py module or a .h header.")] = None,
    format: Annotated[
        str | None, typer.Option(help="python, c or triton. [default: by the name of --out]")
    ] = None,
    decimal: common.Decimal = None,
    json: common.Json = False,
) -> None:
    """Show the winner for each size and device, and export them as code."""
    if format and not out:
        raise LabError("--format is that of a file. Name one with --out.")
    assignments = [word for word in files if "=" in word and not user_path(word).is_file()]
    found = winners(
        [word for word in files if word not in assignments],
        common.selection(assignments),
        objective=objective,
        direction=direction,
        sizes=judging.names_in(sizes),
        decimal=decimal,
    )
    wanted = {name: _size(",".join(given)) for name, given in common.selection(lookup).items()}
    devices = dict.fromkeys(entry["device"] for entry in found.entries if wanted)
    nearest = {device: found.lookup(wanted, device) for device in devices}
    if out:
        found.export(out, format)
    if json:
        common.print_json(
            {
                "winners": found.entries,
                "compromise": found.compromise,
                "nearest": nearest,
                "objective": found.objective.name,
                "unit": found.objective.unit,
                "notes": found.notes,
            }
        )
        return
    print(found)
    for device, config in nearest.items():
        where = " ".join(lookup or ()) + f" on {device}" * bool(device)
        print(f"Nearest to {where}: {spelled(config)}")
    if out:
        print(f"Wrote {out}.")


def _size(typed: str) -> float | str:
    try:
        return float(typed)
    except ValueError:
        return typed
