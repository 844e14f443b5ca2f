"""Finding a table in the first lines of a file: its separator, its header and its first row."""

import csv
import re
from collections.abc import Callable, Iterable
from statistics import mode
from typing import Any, NamedTuple

from labkit.files.numbers import FIGURE, GAP, SPREADSHEET_ERROR

# Given a line's cells, and whether the line is a comment.
IsHeader = Callable[[list[str], bool], bool]

# A spreadsheet's #N/A or ##### starts as a comment does, but stands in a spoilt row.
COMMENT = re.compile(rf"(?!{SPREADSHEET_ERROR}|##+[,;\t])#|```")
# In a table of numbers there are more kinds of comment, and one may follow a row. A row of
# units that starts with % and ms is none.
REMARK = re.compile(
    rf"(^\s*({COMMENT.pattern}|%(?![,;\t][num]?s\b)|//|!)|(?<=\d) +({COMMENT.pattern})|\s# ).*"
)
_SEPARATORS = "\t;| ,"  # a comma loses a tie, since it may be a decimal mark
_SAMPLED_LINES = 200
# A cell in a row of units, or in the rule under a Markdown table's header.
_UNIT = re.compile(r"[(\[]?([-:]*|%|[nuµμm]?s|sec|[JW]|[\w-]+/[sW])[)\]]?")


class Layout(NamedTuple):
    """`start` counts the lines above the first row. `names` is empty without a header."""

    separator: str
    start: int
    width: int
    names: list[str]
    units: list[str]


def split(lines: Iterable[str], separator: str) -> Any:
    """A `csv` reader. A space as the separator stands for any run of blanks."""
    if separator == " ":
        lines = (" ".join(line.split()) for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def find_layout(lines: list[str], is_header: IsHeader | None) -> Layout:
    """The best separator gives a header that fits the rows, and most cells that are numbers."""
    rows = [index for index, line in enumerate(lines) if REMARK.sub("", line).strip()]
    sample = lines[: rows[_SAMPLED_LINES]] if len(rows) > _SAMPLED_LINES else lines
    tried = [_layout(sample, separator, is_header) for separator in _SEPARATORS]
    return max(tried, key=lambda each: each[0])[1]


def _layout(
    lines: list[str], separator: str, is_header: IsHeader | None
) -> tuple[tuple[int, float, bool], Layout]:
    rows = [_cells(REMARK.sub("", line).rstrip(f"{separator} \n"), separator) for line in lines]
    figures = [sum(map(bool, map(FIGURE.fullmatch, row))) if row[1:] else 0 for row in rows]
    shapes = [(sum(map(bool, row)), count) for row, count in zip(rows, figures, strict=True)]
    filled, usual = mode([shape for shape in shapes for _ in range(shape[1])] or [(2, 1)])
    body = next((i for i, (a, b) in enumerate(shapes) if a >= filled and b >= usual), len(rows))
    share = sum(count / len(row) for row, count in zip(rows, figures, strict=True) if count)

    headers, widest = [], max(map(len, rows[body:]), default=0)
    for index in (i for i in range(body) if not figures[i]):
        names, is_comment = _names(lines[index], separator), not rows[index]
        # pandas writes an index column that has no name. A comment that is wider is prose.
        fits = sum(map(bool, names)) + (names[:1] == [""]) >= filled
        fits &= any(names[1:]) and not (is_comment and any(names[widest:]))
        if (fits or not is_comment) and (is_header(names, is_comment) if is_header else fits):
            headers.append((fits, not is_comment, index if is_comment else -index, names))
    if not headers:
        start = next((i for i in range(body) if _is_spoilt_row(rows[i], figures[i])), body)
        return (0, share, False), Layout(separator, start, len([*rows, []][start]), [], [])

    fits, _, index, names = max(headers)
    start, units = abs(index) + 1, list[str]()
    while start < body and not any(map(FIGURE.fullmatch, rows[start])):
        # Where rows must hold numbers, any words under the header are units.
        words = is_header and not all(map(GAP.fullmatch, rows[start]))
        if not (words or all(map(_UNIT.fullmatch, rows[start]))):
            break
        cells = [cell.strip(" -:=[]()") for cell in rows[start]]
        start, units = start + 1, cells if any(cells) else units
    # Blanks split whatever tabs do, but lose the place of an empty cell.
    fit = (2 if separator == "\t" else 1) if fits and share else 0
    return (fit, share, True), Layout(separator, start, len(names), names, units)


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(split([line], separator), [])]


def _names(line: str, separator: str) -> list[str]:
    """A header may be a comment, and `Depth (km)` is one name even between blanks."""
    line = re.sub(r"^ *(#+|[%!]+ |//) *", "", line)
    return _cells(re.sub(r"(?<=\w) +(?=[(\[])", "", line) if separator == " " else line, separator)


def _is_spoilt_row(cells: list[str], figures: int) -> bool:
    """Without a header, a damaged first row must not pass for a title, as two counts may."""
    numeric = sum(bool(re.search(r"\d", cell) or GAP.fullmatch(cell)) for cell in cells)
    are_counts = len(cells) == 2 and "".join(cells).isdigit()
    return 2 * figures > len(cells) and 3 * numeric > 2 * len(cells) and not are_counts
