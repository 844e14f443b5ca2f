"""Tables with a subfault on each row: labkit's own, GeoClaw's CSV, and NOAA's unit sources."""

import io
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice

from labkit.errors import LabError
from labkit.files.table import Table
from labkit.workloads.tsunami.formats.raster import METRES, name_and_unit
from labkit.workloads.tsunami.sources.faults import REFERENCES
from labkit.workloads.tsunami.sources.listing import (
    LENGTHS,
    MAX_SUBFAULTS,
    PASCALS,
    Listing,
    check_count,
)

_NEEDED = ("lon", "lat", "depth", "strike", "dip", "rake", "length", "width", "slip")
_WORDS = ("reference", "name")
_OTHER_NAMES = {
    **dict.fromkeys(("longitude", "long", "x"), "lon"),
    **dict.fromkeys(("latitude", "y"), "lat"),
    **{"mu": "rigidity", "unitsrc": "name", "coordinate_specification": "reference"},
}
_SPACED_REFERENCE = re.compile("|".join(REFERENCES).replace("center", "cent(er|re)"), re.IGNORECASE)
_NOAA_COLUMN = "filename_url"


def read_table(text: str, decimal: str | None, slips: Mapping[str, float]) -> Listing:
    # Keeps a reference's words together where blanks separate the columns.
    text = _SPACED_REFERENCE.sub(lambda found: found[0].replace(" ", "_"), text)
    table = Table(io.StringIO(text), _is_header, decimal)
    if not table.names:
        raise LabError(
            "it has no header that labkit knows. Sources are FSP, UCSB's tables, GeoClaw's dtopo, "
            f"or UTF-8 tables with the columns {', '.join(_NEEDED)}."
        )
    columns, units = _columns(table)
    rows = list(islice(table.rows(), MAX_SUBFAULTS + 1))
    check_count(len(rows))
    words = {name: columns.pop(name) for name in _WORDS if name in columns}
    listed = [
        (
            line,
            dict(zip(columns, values, strict=True))
            | {n: cells[at].strip() for n, at in words.items()},
        )
        for (line, cells), values in zip(rows, table.convert(rows, columns).tolist(), strict=True)
    ]
    is_noaas = _NOAA_COLUMN in map(_quantity, table.names)
    if is_noaas and not slips:
        raise LabError(
            f"it lists {len(rows):,} of NOAA's unit sources, and is no earthquake. Name those that "
            "slip with slips, in metres, as in --slips acsza31=19.5,acszb31=19.5."
        )
    listing = Listing(listed, units, "noaa sift" if is_noaas else None)
    return _with_slips(listing, slips) if slips else listing


def _quantity(heading: str) -> str:
    name = name_and_unit(heading)[0]
    return _OTHER_NAMES.get(name, name)


def _is_header(headings: list[str], _: bool) -> bool:
    return len({*map(_quantity, headings)} & {*_NEEDED}) > 3


def _columns(table: Table) -> tuple[dict[str, int], dict[str, str]]:
    """Where each quantity is, and its unit: from the heading, or from the row below it."""
    ours = {(name, unit) for name, unit in map(name_and_unit, table.names)} & LENGTHS.items()

    def meaning(heading: str) -> str | None:
        # Beside slip_m, a column such as slip_cm is one of the others, which are ignored.
        name, unit = _quantity(heading), name_and_unit(heading)[1]
        return None if name in dict(ours) and (name, unit) not in ours else name

    found = list(map(meaning, table.names))
    columns, units = table.columns(meaning, _NEEDED), {}
    columns |= {name: found.index(name) for name in (*_WORDS, "rigidity") if name in found}
    below = table.units + [""] * table.width
    for name, at in columns.items():
        units[name] = unit = name_and_unit(table.names[at])[1] or below[at].lower()
        if name in ("strike", "dip", "rake") and (unit.startswith("rad") or unit in METRES):
            raise LabError(f"{name} is in {unit}, and must be in degrees.")
    if units.get("rigidity", "pa") not in PASCALS:
        del columns["rigidity"]
    return columns, units


def _with_slips(listing: Listing, slips: Mapping[str, float]) -> Listing:
    named = {_unit_source(row.get("name", "")): (line, row) for line, row in listing.rows}
    rows = []
    for name, slip in slips.items():
        if (key := _unit_source(name)) not in named:
            some = ", ".join(row["name"] for _, row in listing.rows[:3] if "name" in row)
            known = f"Its names are like {some}" if some else "It has no column of names"
            raise LabError(f"it has no unit source called {name!r}. {known}.")
        line, row = named[key]
        rows.append((line, row | {"slip": slip}))
    return replace(listing, rows=rows, units=listing.units | {"slip": "m"})


def _unit_source(name: str) -> str:
    """NOAA writes one source as acszb31, ac31b and ac_031_b."""
    return re.sub(r"^([a-z]{2})(?:sz)?_?0*(\d+)_?([a-z])$", r"\1sz\3\2", name.strip().lower())
