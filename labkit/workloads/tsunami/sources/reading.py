"""Reading a source as it was published. Its format is told from its contents."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from labkit.errors import LabError
from labkit.files.paths import user_path
from labkit.files.text import open_text, reading
from labkit.workloads.tsunami.bathymetry.grids import read_surface
from labkit.workloads.tsunami.sources.fault_table import read_table
from labkit.workloads.tsunami.sources.faults import Fault
from labkit.workloads.tsunami.sources.inversions import FSP, UCSB, read_fsp, read_ucsb
from labkit.workloads.tsunami.sources.listing import faults_of
from labkit.workloads.tsunami.sources.surface import Source

_MOST_CHARACTERS = 2**26
_HEAD_CHARACTERS = 2**14
# Types 2 and 3 count their times as `mt`. Type 1 has rows of t, x, y and dz, many for each t.
_DTOPO = re.compile(
    r"(?im)^ *(\d+\s+mt|mt\s+\d+)\b|\A\s*(?:#.*\n\s*)*([-+.\de]+)([ \t]+[-+.\de]+){3}\s+\2[ \t]"
)


def read_faults(
    path: str | PathLike[str],
    *,
    reference: str | None = None,
    units: Mapping[str, str] | str | None = None,
    slips: Mapping[str, float] | str | None = None,
    decimal: str | None = None,
) -> list[Fault]:
    """The subfaults of a table, such as GeoClaw's or NOAA's, of an FSP file, or of UCSB's.

    The options settle what a file leaves open. `reference` is the point that places each subfault,
    as in `Fault`. `units` are those of depth, length, width and slip, such as `{"length": "km"}`.
    `slips` picks unit sources by name, with each one's slip in metres. `decimal` is "." or ",".
    """
    path, chosen = user_path(path), _slips(slips or {})
    given_units = _pairs("units", units or {}, "length=km,slip=m")
    if _is_dtopo(path):
        raise LabError(f"{path} is GeoClaw's dtopo, which lists no faults. Use read_surface.")
    with reading(path), open_text(path) as file:
        text = file.read(_MOST_CHARACTERS)
        if file.read(1):
            raise LabError("it is over the limit of 64 MB for a list of faults.")
        head = text[:_HEAD_CHARACTERS]
        read = read_fsp if FSP.search(head) else read_ucsb if UCSB.search(head) else None
        if read and chosen:
            raise LabError("it is an inversion, and slips (--slips) is for named unit sources.")
        listing = read(text, decimal) if read else read_table(text, decimal, chosen)
        return faults_of(listing, reference, given_units)


def read_source(
    path: Path, surface: bool, coordinates: str | None, decimal: str | None, **options: str | None
) -> Source:
    """A surface if the user or the file says so, and otherwise faults, read with `options`."""
    if not (surface or _is_dtopo(user_path(path))):
        return read_faults(path, decimal=decimal, **options)
    if given := [name for name, value in options.items() if value]:
        raise LabError(f"--{given[0]} is for a list of faults, and {path} is a surface.")
    return read_surface(path, coordinates=coordinates, decimal=decimal)


def _is_dtopo(path: Path) -> bool:
    with reading(path), open_text(path) as file:
        return bool(_DTOPO.search(file.read(_HEAD_CHARACTERS)))


def _pairs(option: str, given: Mapping[str, object] | str, example: str) -> dict[str, str]:
    if not isinstance(given, str):
        return {name: str(value) for name, value in given.items()}
    pairs = [[side.strip() for side in part.split("=")] for part in given.split(",")]
    if any(len(pair) != 2 for pair in pairs) or len({pair[0] for pair in pairs}) < len(pairs):
        raise LabError(f"{option} is {given!r}. Name each one once, as in {example}.")
    return {pair[0]: pair[1] for pair in pairs}


def _slips(given: Mapping[str, float] | str) -> dict[str, float]:
    if isinstance(given, str):
        # NOAA publishes its solutions as sums, such as 4.66*kiszb24+12.23*kiszb25.
        given = re.sub(r"([-\d.]+)\s*\*\s*(\w+)", r"\2=\1", given).replace("+", ",")
    pairs = _pairs("slips", given, "acsza31=19.5,acszb31=19.5")
    try:
        return {name: float(slip) for name, slip in pairs.items()}
    except ValueError as error:
        raise LabError(f"each of slips must be a number of metres: {error}.") from error
