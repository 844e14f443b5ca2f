"""Text tables: NBabel's eight columns, seven without the id, or any columns under a header."""

import re
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np

from labkit.errors import LabError
from labkit.files.table import Table
from labkit.files.text import open_text
from labkit.workloads.particles.state import COLUMNS, TYPES, Particles, are_whole, usual_type

_NAMES = {"m": "m", "mass": "m", "masses": "m", "u": "u", "internalenergy": "u"} | {
    spelling.format(axis): prefix + axis
    for axis in "xyz"
    for prefix, spellings in (
        ("", ("{}", "r{}", "pos{}", "{}pos", "position{}")),
        ("v", ("v{}", "vel{}", "{}vel", "velocity{}")),
    )
    for spelling in spellings
}
_NAMES |= dict.fromkeys(("id", "ids", "particleid", "particleids"), "id")
_NAMES |= dict.fromkeys(("type", "parttype", "particletype"), "type")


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
    names = list(map(_name, table.names)) or ["id"] * (table.width - 7)
    ids, types = (
        _labels(path, decimal, name, names.index(name)) if name in names else None
        for name in ("id", "type")
    )
    return Particles(
        values[:, 0],
        values[:, 1:4],
        values[:, 4:7],
        internal_energy=values[:, 7] if values.shape[1] > 7 else None,
        lines=lines,
        ids=ids,
        types=types,
    )


def write_csv(particles: Particles, path: Path) -> None:
    """Ids and types follow the other columns, unless they are those that go without saying."""
    frame = particles.frame
    if particles.ids is not None and (particles.ids != frame.index).any():
        frame["id"] = particles.ids
    if particles.types is not None and (particles.types != usual_type(particles)).any():
        frame["type"] = particles.types
    frame.to_csv(path, index=False)


def _labels(path: Path, decimal: str | None, name: str, column: int) -> np.ndarray | None:
    """Read apart from the rest, since such a column may hold words without harm."""
    with open_text(path) as file, suppress(LabError):
        batches = Table(file, _is_header, decimal).values({name: column})
        values = np.concatenate([batch[:, 0] for _, batch in batches])
        if name == "id" and (values == -1).all():  # as in NBabel's files
            return None
        if are_whole(values) and (name == "id" or np.isin(values, TYPES).all()):
            return values
    with open_text(path) as file:
        *above, last = ((n, row[column].strip()) for n, row in Table(file, _is_header).rows())
    if above and last[1].isalpha() and all(cell.isdigit() for _, cell in above):
        raise LabError(f"line {last[0]} has {last[1]!r} for {name}. Remove any row of totals.")
    allowed = "whole numbers of up to 15 digits" if name == "id" else f"0 to {TYPES[-1]}"
    warnings.warn(f"the {name}s in {path} are not kept, as they are not {allowed}.", stacklevel=1)
    return None


def _name(title: str) -> str | None:
    return _NAMES.get(re.sub(r"\[.*?\]|\(.*?\)|[\W_]", "", title.lower()))


def _is_header(titles: list[str], is_comment: bool) -> bool:
    # A comment may be the header, or just prose that mentions x, y and z.
    return sum(_name(title) in (*COLUMNS, "u") for title in titles) >= (6 if is_comment else 3)


def _columns(table: Table) -> dict[str, int]:
    if table.names:
        return table.columns(_name, (*COLUMNS, "u") if "u" in map(_name, table.names) else COLUMNS)
    if table.width not in (7, 8):
        raise LabError(
            f"line {table.start + 1} has {table.width} columns. Without a header there must be 7 "
            "(m, x, y, z, vx, vy, vz), or 8 with an id first."
        )
    return {name: table.width - 7 + i for i, name in enumerate(COLUMNS)}
