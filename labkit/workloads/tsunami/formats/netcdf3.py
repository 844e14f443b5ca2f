"""How long a classic NetCDF file should be. Its library reads zeros past the end of a short one.

The header's layout is that of Unidata's "File Format Specifications", for CDF-1, 2 and 5.
"""

import math
from typing import BinaryIO

_TYPE_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 4, 6: 8, 7: 1, 8: 2, 9: 4, 10: 8, 11: 8}


def is_cut_off(file: BinaryIO) -> bool:
    try:
        return _end_of_data(file) > file.seek(0, 2)
    except EOFError:
        return True
    except (LookupError, OverflowError, OSError):
        return False  # the header is damaged, which the library reports


def _end_of_data(file: BinaryIO) -> int:
    version = file.read(4)[3]
    width = 8 if version == 5 else 4

    def number(size: int = width) -> int:
        if len(digits := file.read(size)) < size:
            raise EOFError
        return int.from_bytes(digits)

    def skip(size: int) -> None:
        file.seek(_padded(size), 1)

    def entries() -> range:
        number(4)  # the list's tag
        return range(number())

    def skip_attributes() -> None:
        for _ in entries():
            skip(number())
            skip(_TYPE_BYTES[number(4)] * number())

    records, lengths = number(), []
    for _ in entries():
        skip(number())
        lengths.append(number())
    skip_attributes()
    fixed, recorded = [(0, 0)], list[tuple[int, int]]()
    for _ in entries():
        skip(number())
        shape = [lengths[number()] for _ in range(number())]
        skip_attributes()
        size = _TYPE_BYTES[number(4)] * math.prod(length or 1 for length in shape)
        number()  # the size again, which overflows for a large variable
        begin = number(4 if version == 1 else 8)
        (recorded if shape[:1] == [0] else fixed).append((begin, size))
    # The variables along the unlimited dimension take turns, and one alone is not padded.
    stride = sum(_padded(size) if recorded[1:] else size for _, size in recorded)
    if 0 < records < 256**width - 1:  # all ones stands for a count that is not known
        fixed += [(begin + (records - 1) * stride, size) for begin, size in recorded]
    return max(begin + size for begin, size in fixed)


def _padded(size: int) -> int:
    return size + -size % 4
