"""Text tables: NBabel's eight columns, seven without the id, or any columns under a header."""

import csv
import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from labkit.errors import LabError
from labkit.workloads.particles.state import COLUMNS, Particles

_NUMBER = re.compile(r"[-+−]?((\d+([.,]\d+|\.)?|[.,]\d+)([ed][-+−]?\d+)?|nan|inf(inity)?)", re.I)
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")
_UNIT = re.compile(r"\[.*?\]|\(.*?\)")
_AS_PYTHON = str.maketrans({"−": "-", "d": "e", "D": "e", ",": "."})
# A spreadsheet's errors, such as #N/A, start as comments do, but stand in a particle's row.
_COMMENT = re.compile(r"\s*(#(?!N/A|#+[,;\t]|[A-Z/0]+[!?])|%|//|!)")
_BLANKS = " "
_NAMES = {"m": "m", "mass": "m", "masses": "m", "u": "u", "internalenergy": "u"} | {
    spelling.format(axis): prefix + axis
    for axis in "xyz"
    for prefix, spellings in (
        ("", ("{}", "r{}", "pos{}", "{}pos", "position{}")),
        ("v", ("v{}", "vel{}", "{}vel", "velocity{}")),
    )
    for spelling in spellings
}

Line = tuple[int, str]


@dataclass(frozen=True)
class _Layout:
    separator: str
    width: int
    columns: dict[str, int]


def read_text(path: Path) -> Particles:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = ((number, line) for number, line in enumerate(file, 1) if line.strip(' \t\n,;|"'))
        first, layout = _find_table(lines)
        numbers, values = _read_rows(chain([first], lines), layout)
    return Particles(
        values[:, 0],
        values[:, 1:4],
        values[:, 4:7],
        internal_energy=values[:, 7] if "u" in layout.columns else None,
        lines=numbers,
    )


def write_csv(particles: Particles, path: Path) -> None:
    particles.frame.to_csv(path, index=False)


def _split(line: str, separator: str) -> list[str]:
    if separator == _BLANKS:
        return line.replace('"', " ").split()
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _count_numbers(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)


def _find_table(lines: Iterator[Line]) -> tuple[Line, _Layout]:
    """The first row of numbers, and its columns. Titles and comments above it are passed over."""
    above: list[Line] = []
    for number, line in lines:
        if "\0" in line:
            break
        separator = max(_BLANKS + ";|,", key=lambda mark: _count_numbers(_split(line, mark)))
        cells = _split(line.partition(" #")[0], separator)
        found = _count_numbers(cells)
        is_row = found >= len(COLUMNS) - 1 or 3 * found > 2 * len(cells) > 2
        # However few of its cells are good, a row under the header must not pass for a title.
        is_row |= found > 0 and len(cells) >= len(COLUMNS) and _follows_header(above, separator)
        if is_row and not _COMMENT.match(line):
            return (number, line), _layout(above, (number, line), separator)
        above.append((number, line))
    raise LabError(
        "found no particles. labkit reads UTF-8 text with the columns m, x, y, z, vx, vy, vz, "
        "and Gadget, Gadget HDF5 and Tipsy snapshots."
    )


def _names(line: str, separator: str) -> list[str | None]:
    titles = _split(_UNIT.sub("", line).lstrip("#%/! "), separator)
    return [_NAMES.get(re.sub(r"[\W_]", "", title.lower())) for title in titles]


def _follows_header(above: list[Line], separator: str) -> bool:
    return bool(above) and set(COLUMNS) <= set(_names(above[-1][1], separator))


def _layout(above: list[Line], first: Line, separator: str) -> _Layout:
    for number, line in reversed(above):
        # Under a header, tabs keep the place of an empty cell and of a name with a space in it.
        mark = "\t" if separator == _BLANKS and "\t" in line and "\t" in first[1] else separator
        names = _names(line, mark)
        width = len(_split(first[1].partition(" #")[0], mark))
        known = sum(name is not None for name in names)
        # A comment may be the header, or just prose that mentions x, y and z.
        is_comment = _COMMENT.match(line)
        if known >= 6 and len(names) == width if is_comment else known >= 3:
            return _Layout(mark, len(names), _named_columns(names, number))
    cells = _split(first[1].partition(" #")[0], separator)
    width = len(cells) - (cells[-1] == "")
    if width not in (7, 8):
        raise LabError(
            f"line {first[0]} has {width} columns. Without a header there must be 7 "
            "(m, x, y, z, vx, vy, vz), or 8 with an id first."
        )
    return _Layout(separator, width, {name: width - 7 + i for i, name in enumerate(COLUMNS)})


def _named_columns(names: list[str | None], line: int) -> dict[str, int]:
    if missing := [name for name in COLUMNS if name not in names]:
        raise LabError(
            f"the header on line {line} lacks {', '.join(missing)}. "
            f"It must name {', '.join(COLUMNS)}, in any order."
        )
    if twice := [name for name in (*COLUMNS, "u") if names.count(name) > 1]:
        raise LabError(f"the header on line {line} names {twice[0]} twice. Rename one of them.")
    return {name: names.index(name) for name in (*COLUMNS, "u") if name in names}


def _read_rows(lines: Iterator[Line], layout: _Layout) -> tuple[np.ndarray, np.ndarray]:
    numbers, values = array("q"), array("d")
    doubtful: Line | None = None
    has_decimal_commas = False
    for number, line in lines:
        if _COMMENT.match(line):
            continue
        cells = _split(line.partition(" #")[0], layout.separator)
        if len(cells) <= max(layout.columns.values()) or any(cells[layout.width :]):
            hint = "Is the file cut off?" if len(cells) < layout.width else "Remove the rest."
            raise LabError(f"line {number} has {len(cells)} columns, not {layout.width}. {hint}")
        for name, column in layout.columns.items():
            cell = cells[column]
            if not _NUMBER.fullmatch(cell):
                raise LabError(f"line {number} has {cell[:40]!r} for {name}; it must be a number.")
            if "," in cell and _THOUSANDS.fullmatch(cell):
                doubtful = doubtful or (number, cell)
            elif "," in cell:
                has_decimal_commas = True
            values.append(float(cell.translate(_AS_PYTHON)))
        numbers.append(number)
    if doubtful and not has_decimal_commas:
        raise LabError(
            f"line {doubtful[0]} has {doubtful[1]!r}, where the comma could mark decimals or "
            "thousands. Write a decimal point, and no thousands separator."
        )
    return np.array(numbers), np.array(values).reshape(len(numbers), -1)
