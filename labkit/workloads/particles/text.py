"""Text tables: NBabel's eight columns, seven without the id, or any columns under a header."""

import re
from pathlib import Path

import numpy as np

from labkit.errors import LabError
from labkit.files.table import Table
from labkit.files.text import open_text
from labkit.workloads.particles.state import COLUMNS, Particles

_NAMES = {"m": "m", "mass": "m", "masses": "m", "u": "u", "internalenergy": "u"} | {
    spelling.format(axis): prefix + axis
    for axis in "xyz"
    for prefix, spellings in (
        ("", ("{}", "r{}", "pos{}", "{}pos", "position{}")),
        ("v", ("v{}", "vel{}", "{}vel", "velocity{}")),
    )
    for spelling in spellings
}


def read_text(path: Path, decimal: str | None = None) -> Particles:
    with open_text(path) as file:
        table = Table(file, _is_header, decimal)
        batches = list(table.values(_columns(table))) if table.width else []
    if not batches:
        raise LabError(
            "found no particles. labkit reads UTF-8 text with the columns m, x, y, z, vx, vy, vz, "
            "and Gadget, Gadget HDF5 and Tipsy snapshots."
        )
    lines, values = map(np.concatenate, zip(*batches, strict=True))
    return Particles(
        values[:, 0],
        values[:, 1:4],
        values[:, 4:7],
        internal_energy=values[:, 7] if values.shape[1] > 7 else None,
        lines=lines,
    )


def write_csv(particles: Particles, path: Path) -> None:
    particles.frame.to_csv(path, index=False)


def _name(title: str) -> str | None:
    return _NAMES.get(re.sub(r"\[.*?\]|\(.*?\)|[\W_]", "", title.lower()))


def _is_header(titles: list[str], is_comment: bool) -> bool:
    # A comment may be the header, or just prose that mentions x, y and z.
    return sum(_name(title) is not None for title in titles) >= (6 if is_comment else 3)


def _columns(table: Table) -> dict[str, int]:
    if table.names:
        return table.columns(_name, (*COLUMNS, "u") if "u" in map(_name, table.names) else COLUMNS)
    if table.width not in (7, 8):
        raise LabError(
            f"line {table.start + 1} has {table.width} columns. Without a header there must be 7 "
            "(m, x, y, z, vx, vy, vz), or 8 with an id first."
        )
    return {name: table.width - 7 + i for i, name in enumerate(COLUMNS)}
