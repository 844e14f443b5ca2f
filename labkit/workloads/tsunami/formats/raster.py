"""What every grid format boils down to."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

# ETOPO and GEBCO at 15 arc seconds have 86,400 columns.
MAX_NODES_A_SIDE = 2_000_000


@dataclass(frozen=True, eq=False)
class Raster:
    """Node coordinates in the file's own order, and a way to read part of its values.

    `take` gets a run of rows and rising column numbers. `positive` is "up" or "down" where the
    format or a name suggests it, and `stated` says that the file leaves no doubt of that.
    `spherical` is None where the file does not say what its coordinates are.
    """

    x: np.ndarray
    y: np.ndarray
    take: Callable[[range, np.ndarray], np.ndarray]
    positive: str | None = None
    stated: bool = False
    spherical: bool | None = None
    no_data: float | None = None
    metres_per_unit: float = 1.0


def sign_of_name(name: str) -> str | None:
    """Which way a column or variable of this name usually counts as positive."""
    if re.search("elev|topo|height|altitude", name, re.IGNORECASE):
        return "up"
    # MOST's grids call their depths "bathy".
    return "down" if re.search(r"depth|\bbathy\b", name, re.IGNORECASE) else None
