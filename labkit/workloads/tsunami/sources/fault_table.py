"""Reading a table of subfaults."""

import dataclasses
import io
import re
from itertools import islice
from os import PathLike

from labkit.errors import LabError
from labkit.files.paths import user_path
from labkit.files.table import Table
from labkit.files.text import open_text, reading
from labkit.workloads.tsunami.sources.faults import Fault

MAX_SUBFAULTS = 50_000
COLUMNS = tuple(field.name for field in dataclasses.fields(Fault))
_OTHER_NAMES = {
    **{"longitude": "lon", "x": "lon", "x_m": "lon", "latitude": "lat", "y": "lat", "y_m": "lat"},
    **{f"{angle}_deg": angle for angle in ("lon", "lat", "strike", "dip", "rake")},
}
_MOST_CHARACTERS = 2**26


def read_faults(path: str | PathLike[str], *, decimal: str | None = None) -> list[Fault]:
    """The subfaults of a CSV file that has a column for each field of `Fault`."""
    path = user_path(path)
    with reading(path), open_text(path) as file:
        # Keeps the two words together where blanks separate the columns.
        text = re.sub("(?i)top (?=cent)", "top_", file.read(_MOST_CHARACTERS))
        table = Table(io.StringIO(text), _is_header, decimal)
        if not table.names:
            raise LabError(f"it has no header. It is UTF-8 text that starts: {','.join(COLUMNS)}")
        columns = table.columns(_column, COLUMNS)
        rows = list(islice(table.rows(), MAX_SUBFAULTS + 1))
        if not rows:
            raise LabError("it has a header, but no faults below it.")
        if len(rows) > MAX_SUBFAULTS or file.read(1):
            raise LabError(f"it is over the limit of {MAX_SUBFAULTS:,} subfaults, or 64 MB.")
        at, faults = columns.pop("reference"), []
        for (line, cells), values in zip(rows, table.convert(rows, columns).tolist(), strict=True):
            words = _plain(cells[at]).replace("_", " ").replace("centre", "center")
            numbers = dict(zip(columns, values, strict=True))
            try:
                faults.append(Fault(reference=words, **numbers))
            except LabError as error:
                raise LabError(f"line {line}: {error}") from error
    return faults


def _plain(heading: str) -> str:
    """`Depth (km)` as `depth_km`."""
    return "_".join(re.findall("[a-z0-9]+", heading.lower()))


def _column(heading: str) -> str:
    return _OTHER_NAMES.get(_plain(heading), _plain(heading))


def _is_header(headings: list[str], _: bool) -> bool:
    return len({*map(_column, headings)} & {*COLUMNS}) > 3
