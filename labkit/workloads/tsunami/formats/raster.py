"""What every grid format boils down to."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

# ETOPO and GEBCO at 15 arc seconds have 86,400 columns.
MAX_NODES_A_SIDE = 2_000_000
METRES = {
    **dict.fromkeys(("m", "meter", "meters", "metre", "metres"), 1.0),
    **dict.fromkeys(("cm", "centimeters", "centimetres"), 0.01),
    **dict.fromkeys(("mm", "millimeters", "millimetres"), 0.001),
    **dict.fromkeys(("km", "kilometers", "kilometres"), 1000.0),
    **dict.fromkeys(("ft", "foot", "feet"), 0.3048),
    **dict.fromkeys(("fathom", "fathoms"), 1.8288),
}
_UNIT_WORDS = {*METRES, "deg", "degrees", "rad", "pa", "gpa"}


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


def name_and_unit(heading: str) -> tuple[str, str]:
    """Both `Depth (km)` and `depth_km` are depth, in km."""
    name, *bracketed = re.split(
        r"[(\[]", unicodedata.normalize("NFKC", heading).lower(), maxsplit=1
    )
    words = re.findall("[a-z0-9]+", name)
    if not bracketed and words[1:] and words[-1] in _UNIT_WORDS:
        return "_".join(words[:-1]), words[-1]
    return "_".join(words), re.sub(r"[)\]].*|[\s^]", "", "".join(bracketed))


def sign_of_name(name: str) -> str | None:
    """Which way a column or variable of this name usually counts as positive."""
    if re.search("elev|topo|height|altitude", name, re.IGNORECASE):
        return "up"
    # MOST's grids call their depths "bathy".
    return "down" if re.search(r"depth|\bbathy\b", name, re.IGNORECASE) else None
