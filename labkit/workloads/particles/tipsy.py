"""Tipsy snapshots, native or standard (XDR). Gas comes first, then dark matter, then stars."""

import struct
from pathlib import Path

import numpy as np

from labkit.errors import LabError
from labkit.workloads.particles.state import DARK, GAS, STAR, Particles, check_room

# Time, then the counts: all particles, dimensions, gas, dark, star. Most writers pad it to 32.
_HEADER = "d5i"
_HEADER_BYTES = 28
_PADDED_BYTES = 32
# Floats in a gas, dark and star record. Each starts with mass, position and velocity.
_FLOATS = (12, 9, 11)


def tipsy_byte_order(start: bytes) -> str | None:
    """NumPy's byte order mark, if a file that starts so is a Tipsy snapshot."""
    if len(start) >= _HEADER_BYTES:
        for order in "<>":
            _, count, dimensions, *counts = struct.unpack_from(order + _HEADER, start)
            if dimensions == 3 and min(counts) >= 0 and sum(counts) == count:
                return order
    return None


def read_tipsy(path: Path, order: str) -> Particles:
    with path.open("rb") as file:
        time, count, _, *counts = struct.unpack(order + _HEADER, file.read(_HEADER_BYTES))
        sizes = [4 * floats * n for floats, n in zip(_FLOATS, counts, strict=True)]
        size = path.stat().st_size
        # Four bytes short is also how a padded file looks when cut, so the padding must differ.
        is_unpadded = size == _HEADER_BYTES + sum(sizes) and any(file.read(4))
        if size != _PADDED_BYTES + sum(sizes) and not is_unpadded:
            raise LabError(_size_fault(size - _PADDED_BYTES, counts, sizes))
        check_room(count, "the file")
        file.seek(size - sum(sizes))
        records = np.concatenate(
            [
                np.fromfile(file, f"{order}f4", n * floats).reshape(n, floats)[:, :7]
                for floats, n in zip(_FLOATS, counts, strict=True)
            ]
        )
    types = np.repeat(np.array([GAS, DARK, STAR], np.int8), counts)
    return Particles(records[:, 0], records[:, 1:4], records[:, 4:7], time, types=types)


def _size_fault(held: int, counts: list[int], sizes: list[int]) -> str:
    if held > sum(sizes):
        return (
            f"{sum(counts):,} Tipsy particles take {sum(sizes):,} bytes, but the file holds "
            f"{held:,}. labkit reads Tipsy's usual single-precision records."
        )
    whole = np.interp(held, np.cumsum([0, *sizes]), np.cumsum([0, *counts]))
    return f"the file is cut off at particle {int(whole)} of the {sum(counts):,} in its header."
