"""Text grids with a header: ESRI ASCII, GeoClaw topotypes 2 and 3, and Surfer ASCII.

After its header each is a stream of values, row after row, and where lines break means nothing.
"""

import itertools
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from labkit.errors import LabError
from labkit.workloads.tsunami.formats.raster import MAX_NODES_A_SIDE, Raster
from labkit.workloads.tsunami.formats.tables import is_number, number, open_text

_HEADER_LINES = 40
_BATCH_CHARACTERS = 2**20
_KEYS = {
    "ncols": "ncols|mx",
    "nrows": "nrows|my",
    "xll": "xll|xlower|xllcent(er|re)|xllcorner",
    "yll": "yll|ylower|yllcent(er|re)|yllcorner",
    "cellsize": "cellsize|dx",
    "dy": "dy",
    "nodata": "no_?data(_?value)?",
}
_REQUIRED = ("ncols", "nrows", "xll", "yll", "cellsize")


def open_text_grid(path: Path) -> Raster | None:
    """None if the file has neither kind of header."""
    with open_text(path) as file:
        lines = [line[:500].split() for line in itertools.islice(file, _HEADER_LINES)]
    filled = [(index, words) for index, words in enumerate(lines) if words]
    if filled and filled[0][1][0].upper() == "DSAA":
        return _surfer(path, filled[1:5])
    return _keyed(path, filled)


def _surfer(path: Path, header: list[tuple[int, list[str]]]) -> Raster:
    values = [number(word) for _, words in header for word in words if is_number(word)]
    if len(values) != 8:
        raise LabError(
            f"{path}: after DSAA come four lines of two numbers: size, x, y and z range."
        )
    width, height = _size(path, values[0], values[1])
    x, y = np.linspace(values[2], values[3], width), np.linspace(values[4], values[5], height)
    return Raster(x, y, partial(_take, path, header[-1][0] + 1, width, height))


def _keyed(path: Path, lines: list[tuple[int, list[str]]]) -> Raster | None:
    """ESRI writes each key before its value, and GeoClaw after it."""
    header: dict[str, list[float]] = {}
    corners, skip = set(), 0
    for index, words in lines:
        for (key, spellings), word in itertools.product(_KEYS.items(), words[:3]):
            values = [number(word) for word in words[:3] if is_number(word)]
            if values and not words[0].startswith("#") and re.fullmatch(spellings, word.lower()):
                header[key], skip = values, index + 1
                if word.lower().endswith("corner"):
                    corners.add(key)
    if not header:
        return None
    if missing := [key for key in _REQUIRED if key not in header]:
        raise LabError(f"{path}: the header lacks {' and '.join(missing)}.")

    width, height = _size(path, header["ncols"][0], header["nrows"][0])
    dx, dy = header["cellsize"][0], header.get("dy", header["cellsize"])[-1]
    if not (dx > 0 and dy > 0):
        raise LabError(f"{path}: the cell size is {min(dx, dy):g}, and must be positive.")
    # A corner is the outer corner of the first cell, whose value stands at its centre.
    x = header["xll"][0] + (np.arange(width) + 0.5 * ("xll" in corners)) * dx
    y = header["yll"][0] + (np.arange(height) + 0.5 * ("yll" in corners)) * dy
    take = partial(_take, path, skip, width, height)
    return Raster(x, y[::-1], take, "up", no_data=header.get("nodata", [np.nan])[0])


def _size(path: Path, width: float, height: float) -> tuple[int, int]:
    if not all(1 <= n <= MAX_NODES_A_SIDE and n.is_integer() for n in (width, height)):
        raise LabError(
            f"{path}: the header gives {width:g} columns and {height:g} rows; each must be a "
            f"whole number from 1 to {MAX_NODES_A_SIDE:,}."
        )
    return int(width), int(height)


def _take(
    path: Path, skip: int, width: int, height: int, rows: range, columns: np.ndarray
) -> np.ndarray:
    kept, row, pending = [], 0, np.empty(0)
    for batch in _batches(path, skip):
        pending = np.concatenate([pending, batch])
        whole = len(pending) // width
        block = pending[: whole * width].reshape(whole, width)
        kept.append(block[max(rows.start - row, 0) : max(rows.stop - row, 0), columns])
        row, pending = row + whole, pending[whole * width :]
    if (found := row * width + len(pending)) != width * height:
        raise LabError(
            f"{path} has {found:,} values, but its header promises {width} × {height} = "
            f"{width * height:,}. It is cut short, or its header is wrong."
        )
    return np.concatenate(kept)


def _batches(path: Path, skip: int) -> Iterator[np.ndarray]:
    with open_text(path) as file:
        for _ in range(skip):
            file.readline()
        before = skip
        while lines := file.readlines(_BATCH_CHARACTERS):
            # Fortran writes 1.0D+03, and ArcGIS uses the computer's own decimal mark.
            text = "".join(lines).lower().replace("d", "e").replace(",", ".")
            try:
                yield np.array(text.split(), float)
            except ValueError as error:
                numbered = (
                    (n, w) for n, line in enumerate(lines, before + 1) for w in line.split()
                )
                line, word = next((n, w) for n, w in numbered if not is_number(w))
                raise LabError(
                    f"{path}, line {line}: {word[:40]!r} is not a number. "
                    "A grid's values are numbers with spaces between them."
                ) from error
            before += len(lines)
