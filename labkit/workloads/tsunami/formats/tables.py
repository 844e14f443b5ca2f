"""Tables of text as people save them: any common separator, with titles and comments above."""

import csv
import io
import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from labkit.errors import LabError

_SEARCHED_LINES = 200
# None is any run of blanks. A comma is tried last, since it may be a decimal mark.
_SEPARATORS = (";", "\t", "|", None, ",")
_COMMA_BETWEEN_FIELDS = re.compile(r"(?<!\d),|,(?!\d)")


@dataclass(frozen=True)
class Layout:
    """`first` counts the lines before the one that was looked for."""

    separator: str | None
    first: int
    lines: list[str]


def open_text(path: Path) -> io.TextIOWrapper:
    try:
        return path.open(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise LabError(f"cannot read {path}: {error.strerror}.") from error


def number(word: str) -> float:
    """A number, with a point or comma as its decimal mark, or Fortran's D for its exponent."""
    return float(word.lower().replace(",", ".").replace("d", "e").replace("−", "-"))


def is_number(word: str) -> bool:
    try:
        number(word)
    except ValueError:
        return False
    return True


def fields(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return [word.strip('"') for word in line.split()]
    return [word.strip() for word in next(csv.reader([line], delimiter=separator), [])]


def plain_name(heading: str) -> str:
    """`Depth (km)` as `depth_km`."""
    return "_".join(re.findall("[a-z0-9]+", heading.lower()))


def find_layout(path: Path, wanted: Callable[[list[str]], bool]) -> Layout | None:
    """The first line whose fields are `wanted` under some separator."""
    with open_text(path) as file:
        lines = [line[:10_000] for line in itertools.islice(file, _SEARCHED_LINES)]
    for (index, line), separator in itertools.product(enumerate(lines), _SEPARATORS):
        if (separator or not _COMMA_BETWEEN_FIELDS.search(line)) and wanted(
            fields(line, separator)
        ):
            return Layout(separator, index, lines)
    return None
