"""The one reader of delimited text: logs, particles, grids of nodes and faults."""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import TextIO

import numpy as np

from labkit.errors import LabError
from labkit.files.layout import COMMENT, REMARK, IsHeader, find_layout, split
from labkit.files.numbers import FIGURE, Numbers

Row = tuple[int, list[str]]  # a line's number, and its cells

_BATCH_CHARACTERS = 2**20
_LINES_LEARNT = 200


class Table:
    """A table below any titles and comments. Its rows are streamed, and can be read once.

    `is_header` knows the header by its names. Without it, any names as wide as the rows will do.
    The first `skip` lines are known to be no part of it.
    """

    def __init__(
        self,
        file: TextIO,
        is_header: IsHeader | None = None,
        decimal: str | None = None,
        skip: int = 0,
    ) -> None:
        rest = _batches(file)
        head = next(rest, [])
        head[:skip] = ["\n"] * skip
        layout = find_layout(head, is_header)
        self.separator, self.start, self.width, self.names, self.units = layout
        self.numbers = Numbers(decimal, self.separator)
        self._head = head[self.start :]
        self._batches = chain([self._head], rest)

    def learn_decimal_mark(self) -> None:
        """From the first rows, for a reader that takes its numbers one by one."""
        rows = split(self._head[:_LINES_LEARNT], self.separator)
        self.numbers.learn({cell.strip() for row in rows for cell in row})

    def columns(self, meaning: Callable[[str], object], needed: Sequence[str]) -> dict[str, int]:
        """Where each quantity is, given the `meaning` of each of the header's names."""
        found = list(map(meaning, self.names))
        if missing := [name for name in needed if name not in found]:
            raise LabError(f"the header lacks {', '.join(missing)}. It needs {', '.join(needed)}.")
        if twice := [name for name in needed if found.count(name) > 1]:
            raise LabError(f"the header names {twice[0]} twice. Rename one of them.")
        return {name: found.index(name) for name in needed}

    def rows(self) -> Iterator[Row]:
        """Rows as wide as the table, without empty ones, comments, or the header's repeats."""
        return self._rows(chain.from_iterable(self._batches), self.start)

    def values(
        self, columns: Mapping[str, int], gaps: bool = False
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Line numbers and the named columns' numbers, a batch at a time."""
        before = self.start
        for lines in self._batches:
            if any(map("".join(lines).__contains__, "#%/!`")):
                lines = [REMARK.sub("", line) for line in lines]
            filled = np.flatnonzero(np.fromiter(map(len, map(str.strip, lines)), int))
            if len(filled) and (values := self._quickly(lines, [*columns.values()])) is not None:
                yield before + 1 + filled, values
            elif rows := list(self._rows(lines, before)):
                yield np.array([line for line, _ in rows]), self.convert(rows, columns, gaps)
            before += len(lines)

    def convert(
        self, rows: list[Row], columns: Mapping[str, int], gaps: bool = False
    ) -> np.ndarray:
        """The named columns as numbers. With `gaps`, a cell such as n/a is NaN and no error."""
        for at in columns.values():
            in_degrees = bool(self.names) and self.names[at].lower().startswith(("lon", "lat"))
            self.numbers.learn({cells[at].strip() for _, cells in rows}, small=in_degrees)
        read, wanted = self.numbers.needed, columns.items()
        return np.array(
            [[read(r[at].strip(), n, name, gaps) for name, at in wanted] for n, r in rows]
        )

    def _rows(self, lines: Iterable[str], before: int) -> Iterator[Row]:
        header, width = [name.casefold() for name in self.names], self.width
        for cells in (reader := split(lines, self.separator)):
            line, lead = before + reader.line_num, next(filter(None, map(str.strip, cells)), "")
            if not lead[:1].isdigit():
                is_header = [cell.strip().casefold() for cell in cells[:width]] == header
                if not lead or is_header or COMMENT.match(lead):
                    continue
            if len(cells) > width and "".join(cells[width:]).strip():
                if FIGURE.fullmatch(cells[width - 1].strip()):
                    hint = ". Quote numbers that hold a comma" if self.separator == "," else ""
                    raise LabError(f"line {line} has {len(cells)} columns, not {width}{hint}.")
                cells[width - 1] = self.separator.join(cells[width - 1 :])  # an unquoted message
            yield line, cells if len(cells) == width else (cells + [""] * width)[:width]

    def _quickly(self, lines: list[str], wanted: list[int]) -> np.ndarray | None:
        """NumPy's parser is many times quicker, where it can read the whole batch."""
        text = self.numbers.plain("".join(lines)).split("\n")
        fields = [(str(at), float if at in wanted else "U1") for at in range(self.width)]
        separator = self.separator.strip(" ") or None
        try:
            table = np.loadtxt(text, fields, None, separator, quotechar='"', ndmin=1)
        except ValueError:
            return None
        return np.column_stack([table[str(at)] for at in wanted])


def _batches(file: TextIO) -> Iterator[list[str]]:
    while text := file.read(_BATCH_CHARACTERS):
        end = file.readline(_BATCH_CHARACTERS)
        if "\0" in text or len(end) == _BATCH_CHARACTERS:
            raise LabError("it is not a table of UTF-8 text. Save it as CSV UTF-8.")
        yield io.StringIO(text + end).readlines()
