"""What might explain a metric: the parameters, and quantities that follow from them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from labkit.analysis.launch_model import Launches
from labkit.experiment import Header
from labkit.search.grid import Axis, families

_WARP = 32
_LAUNCH_SIZES = {"b": "threads_per_block", "block_size_": "threads_per_block", "g": "blocks"}


@dataclass(frozen=True)
class Quantity:
    axis: Axis
    kind: str  # parameter, size (of a block, tile or grid), device (it needs limits), or trait
    sources: tuple[str, ...] = ()  # a size's sides, or what a trait is of
    words: str = ""  # for a trait: what is true of its source

    @property
    def name(self) -> str:
        return self.axis.name


def quantities(frame: pd.DataFrame, header: Header) -> list[Quantity]:
    """Those that vary, the plainest first."""
    axes = {name: Axis.of(name, frame[name]) for name in header.parameters}
    found = [Quantity(axis, "parameter") for axis in axes.values()]
    found += _sizes(frame, axes)
    # A grid follows from its block, so where the two move in step, the block is the cause.
    found.sort(key=lambda quantity: quantity.name in ("gx", "gy", "gz"))
    found += _on_device(frame, header)
    found += [trait for quantity in found for trait in _traits(quantity)]
    distinct = {quantity.name: quantity for quantity in reversed(found)}
    return [q for q in found if distinct[q.name] is q and len(q.axis.values) > 1]


def _sizes(frame: pd.DataFrame, axes: dict[str, Axis]) -> list[Quantity]:
    varied = [name for name, axis in axes.items() if axis.counts_things and len(axis.values) > 1]
    sides = {_LAUNCH_SIZES.get(names[0][:-1], "*".join(names)): names for names in families(varied)}
    found = []
    for name in dict.fromkeys(["threads_per_block", "blocks", *sides]):
        if name in frame and frame[name].notna().all():
            column = frame[name].to_numpy()
        elif name in sides:
            column = frame[sides[name]].to_numpy(float).prod(axis=1)
        else:
            continue
        found.append(Quantity(Axis.of(name, column), "size", tuple(sides.get(name, ()))))
    return found


def _on_device(frame: pd.DataFrame, header: Header) -> list[Quantity]:
    launches = Launches.of(frame, header)
    if not (launches and np.isfinite(launches.waves).all()):
        return []
    columns = {"waves": launches.waves, "block_balance": launches.balance}
    return [Quantity(Axis.of(name, column.round(3)), "device") for name, column in columns.items()]


def _traits(quantity: Quantity) -> list[Quantity]:
    axis = quantity.axis
    if not axis.counts_things or len(axis.values) < 4:
        return []
    tests = {"a power of two": axis.powers_of_two(), "a multiple of 32": axis.values % _WARP == 0}
    return [
        Quantity(
            Axis.of(f"{axis.name} is {words}", holds[axis.codes]), "trait", (axis.name,), words
        )
        for words, holds in tests.items()
        # True of one value alone, or false of one alone, it is no trait but that value.
        # Nor is it one where it only parts the small values from the large.
        if 1 < holds.sum() < len(holds) - 1 and np.count_nonzero(np.diff(holds)) > 1
    ]
