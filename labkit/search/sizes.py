"""Problem sizes, which never compete with each other: their names, their order and their shares."""

import math
import re
from bisect import bisect_right
from collections.abc import Sequence

import numpy as np
import pandas as pd

from labkit.errors import unknown
from labkit.experiment import Header
from labkit.experiment.parameter import several
from labkit.experiment.sizes import usual_sizes
from labkit.search.grid import Rows
from labkit.search.groups import Groups

Sizes = Sequence[str] | str | None

_WORDS = {"tiny": 1, "small": 2, "medium": 3, "large": 4, "huge": 5}
_SUFFIXES = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9}


def size_names(header: Header, given: Sizes = None) -> list[str]:
    """The parameters that set the problem: those given, or the header's, or the usual ones."""
    if given is None:
        return list(usual_sizes(header.parameters) if header.sizes is None else header.sizes)
    names = header.parameters
    spellings = {name.casefold(): name for name in names} | {name: name for name in names}
    found = []
    for name in map(str, several(given)):
        if name.casefold() not in spellings:
            raise unknown("parameter", name, names)
        found.append(spellings.get(name, spellings[name.casefold()]))
    return list(dict.fromkeys(found))


def size_ranks(frame: pd.DataFrame, sizes: Sequence[str]) -> Rows:
    """The place of each row's size, from 0 for the smallest. Several sides count by product."""
    if not sizes or frame.empty:
        return np.zeros(len(frame), np.intp)
    groups = Groups(frame, sizes)
    examples = frame[list(sizes)].iloc[groups.firsts]
    keys = [
        (math.prod(sides := [_magnitude(value) for value in size]), sides, str(size))
        for size in examples.itertuples(index=False, name=None)
    ]
    ranks: Rows = np.argsort(sorted(range(len(keys)), key=keys.__getitem__))[groups.of]
    return ranks


def _magnitude(value: float | str) -> float:
    """Logs also spell a size as 64k, 1920x1080 or large."""
    if not isinstance(value, str):
        return 0 if pd.isna(value) else value
    sides = re.findall(r"(\d+\.?\d*) ?([kmg]?)", value.lower())
    product = math.prod(float(number) * _SUFFIXES[suffix] for number, suffix in sides)
    return _WORDS.get(value.lower(), product)


def shared_out(total: int, held: Sequence[int], most: Sequence[int]) -> Rows:
    """Shares of `total`, as even as can be between `held` and `most`. The first get any odd one."""

    def filled(level: int) -> Rows:
        return np.clip(level, held, most)

    level = bisect_right(range(1, total + 1), total, key=lambda level: filled(level).sum())
    shares = filled(level)
    shares[np.flatnonzero(filled(level + 1) > shares)[: max(total - shares.sum(), 0)]] += 1
    return shares
