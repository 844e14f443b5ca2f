"""Text grids with a header: ESRI ASCII, GeoClaw's topo and dtopo types 2 and 3, and Surfer ASCII.

After its header each is a stream of values, row after row, and where lines break means nothing.
A dtopo file has a grid for each time, of which the last is taken.
"""

import itertools
import math
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from labkit.errors import LabError
from labkit.files.numbers import FIGURE, Numbers
from labkit.files.table import Row
from labkit.files.text import open_text, reading
from labkit.workloads.tsunami.formats.raster import MAX_NODES_A_SIDE, Raster

_HEADER_LINES = 40
_BATCH_CHARACTERS = 2**20
_KEYS = {
    "ncols": "ncols|mx",
    "nrows": "nrows|my",
    "xll": "xll|xlower|xllcent(er|re)|xllcorner",
    "yll": "yll|ylower|yllcent(er|re)|yllcorner",
    "cellsize": "cellsize|dx",
    "dy": "dy",
    "times": "mt",
    "clock": "t0|dt",
    "nodata": "no_?data(_?value)?",
}
_REQUIRED = ("ncols", "nrows", "xll", "yll", "cellsize")


def open_text_grid(path: Path, decimal: str | None) -> Raster | None:
    """None if the file has neither kind of header."""
    with reading(path), open_text(path) as file:
        lines = [line[:500].split() for line in itertools.islice(file, _HEADER_LINES)]
        numbers = Numbers(decimal)
        numbers.learn(itertools.chain(*lines))
        filled = [(line, words) for line, words in enumerate(lines, 1) if words]
        is_surfer = filled and filled[0][1][0].upper() == "DSAA"
        return _surfer(path, numbers, filled[1:5]) if is_surfer else _keyed(path, numbers, filled)


def _values(numbers: Numbers, line: int, words: list[str]) -> list[float]:
    numbers.learn(words, small=True)  # programs write these headers, and never group digits
    return [numbers.needed(word, line, "a size") for word in filter(FIGURE.fullmatch, words)]


def _surfer(path: Path, numbers: Numbers, header: list[Row]) -> Raster:
    values = [value for line, words in header for value in _values(numbers, line, words)]
    if len(values) != 8:
        raise LabError("after DSAA come four lines of two numbers: size, x, y and z range.")
    width, height = _size(values[0], values[1])
    x, y = np.linspace(values[2], values[3], width), np.linspace(values[4], values[5], height)
    return Raster(x, y, partial(_take, path, numbers, header[-1][0], (width, height, 1)))


def _keyed(path: Path, numbers: Numbers, lines: list[Row]) -> Raster | None:
    """ESRI writes each key before its value, and GeoClaw after it."""
    header: dict[str, list[float]] = {}
    corners, skip = set(), 0
    for line, words in lines:
        for (key, spellings), word in itertools.product(_KEYS.items(), words[:3]):
            is_key = not words[0].startswith("#") and re.fullmatch(spellings, word.lower())
            if is_key and (values := _values(numbers, line, words[:3])):
                header[key], skip = values, line
                if word.lower().endswith("corner"):
                    corners.add(key)
    if not header:
        return None
    if missing := [key for key in _REQUIRED if key not in header]:
        raise LabError(f"the header lacks {' and '.join(missing)}.")

    width, height = _size(header["ncols"][0], header["nrows"][0])
    dx, dy = header["cellsize"][0], header.get("dy", header["cellsize"])[-1]
    if not (dx > 0 and dy > 0):
        raise LabError(f"the cell size is {min(dx, dy):g}, and must be positive.")
    # A corner is the outer corner of the first cell, whose value stands at its centre.
    x = header["xll"][0] + (np.arange(width) + 0.5 * ("xll" in corners)) * dx
    y = header["yll"][0] + (np.arange(height) + 0.5 * ("yll" in corners)) * dy
    times = header.get("times", [1.0])[0]
    if not (times >= 1 and times.is_integer()):
        raise LabError(f"mt is {times:g}, and must be a whole number from 1.")
    take = partial(_take, path, numbers, skip, (width, height, int(times)))
    return Raster(x, y[::-1], take, "up", no_data=header.get("nodata", [np.nan])[0])


def _size(width: float, height: float) -> tuple[int, int]:
    if not all(1 <= n <= MAX_NODES_A_SIDE and n.is_integer() for n in (width, height)):
        raise LabError(
            f"the header gives {width:g} columns and {height:g} rows; each must be a "
            f"whole number from 1 to {MAX_NODES_A_SIDE:,}."
        )
    return int(width), int(height)


def _take(
    path: Path, numbers: Numbers, skip: int, size: tuple[int, ...], rows: range, columns: np.ndarray
) -> np.ndarray:
    (width, height, times), kept, row, pending = size, [], 0, np.empty(0)
    start, stop = (edge + (times - 1) * height for edge in (rows.start, rows.stop))
    for batch in _batches(path, numbers, skip):
        pending = np.concatenate([pending, batch])
        whole = len(pending) // width
        block = pending[: whole * width].reshape(whole, width)
        kept.append(block[max(start - row, 0) : max(stop - row, 0), columns])
        row, pending = row + whole, pending[whole * width :]
    if (found := row * width + len(pending)) != math.prod(size):
        sides = " × ".join(map(str, size if times > 1 else size[:2]))
        raise LabError(
            f"{path} has {found:,} values, but its header promises {sides} = "
            f"{math.prod(size):,}. It is cut short, or its header is wrong."
        )
    return np.concatenate(kept)


def _batches(path: Path, numbers: Numbers, skip: int) -> Iterator[np.ndarray]:
    with reading(path), open_text(path) as file:
        before = sum(1 for _ in itertools.islice(file, skip))
        while lines := file.readlines(_BATCH_CHARACTERS):
            try:
                values = np.array(numbers.plain("".join(lines)).split(), float)
            except ValueError:
                words = [(w, n) for n, line in enumerate(lines, before + 1) for w in line.split()]
                numbers.learn(word for word, _ in words)
                values = np.array([numbers.needed(word, n, "a node") for word, n in words])
            yield values
            before += len(lines)
