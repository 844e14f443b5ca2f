"""Reading a table of subfaults."""

import dataclasses
import re
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

from labkit.errors import LabError
from labkit.workloads.tsunami.formats import tables
from labkit.workloads.tsunami.sources.faults import REFERENCES, Fault

MAX_SUBFAULTS = 50_000
COLUMNS = tuple(field.name for field in dataclasses.fields(Fault))
_NUMBERS = tuple(name for name in COLUMNS if name != "reference")
_OTHER_NAMES = {
    **{"longitude": "lon", "x": "lon", "x_m": "lon", "latitude": "lat", "y": "lat", "y_m": "lat"},
    **{f"{angle}_deg": angle for angle in ("lon", "lat", "strike", "dip", "rake")},
}
# A spreadsheet's #N/A or #DIV/0! is a spoilt row, which must not pass for a comment.
_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")


def read_faults(path: str | PathLike[str]) -> list[Fault]:
    """The subfaults of a CSV file that has a column for each field of `Fault`."""
    path = Path(path).expanduser()
    layout = tables.find_layout(path, lambda words: len({*map(_column, words)} & {*COLUMNS}) > 3)
    if layout is None:
        raise LabError(f"{path} has no header. It is UTF-8 text that starts: {','.join(COLUMNS)}")
    names = [*map(_column, tables.fields(layout.lines[layout.first], layout.separator))]
    if wrong := [name for name in COLUMNS if names.count(name) != 1]:
        raise LabError(f"{path} needs one column each for {', '.join(wrong)}; it has {names}.")
    faults: list[Fault] = []
    numerals: list[str] = []
    for line, words in _rows(path, layout):
        if len(faults) == MAX_SUBFAULTS:
            raise LabError(f"{path} has more than the limit of {MAX_SUBFAULTS:,} subfaults.")
        row = dict(zip(names, words, strict=False))
        try:
            if any(words[len(names) :]):
                raise LabError(f"it has {len(words)} values under {len(names)} column names.")
            faults.append(_fault(row))
        except LabError as error:
            raise LabError(f"{path}, line {line}: {error}") from error
        numerals += [row[name] for name in _NUMBERS]
    if not faults:
        raise LabError(f"{path} has a header, but no faults below it.")
    _check_decimal_mark(path, numerals, layout.separator)
    return faults


def _column(heading: str) -> str:
    name = tables.plain_name(heading)
    return _OTHER_NAMES.get(name, name)


def _rows(path: Path, layout: tables.Layout) -> Iterator[tuple[int, list[str]]]:
    with tables.open_text(path) as file:
        for index, line in enumerate(file):
            if index > layout.first and not _COMMENT.match(line):
                # Keeps the two words together where blanks separate the columns.
                joined = line if layout.separator else re.sub("(?i)top ", "top_", line)
                if any(words := tables.fields(joined, layout.separator)):
                    yield index + 1, words


def _fault(row: dict[str, str]) -> Fault:
    for name in _NUMBERS:
        if not tables.is_number(row.get(name, "")):
            raise LabError(f"{name} is {row.get(name, '')!r}, which is not a number.")
    given = row.get("reference", "")
    reference = tables.plain_name(given).replace("_", " ").replace("centre", "center")
    numbers = {name: tables.number(row[name]) for name in _NUMBERS}
    return Fault(reference=reference if reference in REFERENCES else given, **numbers)


def _check_decimal_mark(path: Path, numerals: list[str], separator: str | None) -> None:
    commas, points = ([word for word in numerals if mark in word] for mark in ",.")
    grouped = separator == "," and all(map(_THOUSANDS.fullmatch, commas))
    if commas and (points or grouped):
        raise LabError(
            f"{path}: in {' and '.join(commas[:1] + points[:1])}, a mark may stand for decimals "
            "or for thousands. Save the numbers with a decimal point, and no thousands separator."
        )
