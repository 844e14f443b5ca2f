"""What a Gadget snapshot says of its units, G, box and cosmology, in its several dialects."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import constants

UNITS = ("UnitLength_in_cm", "UnitMass_in_g", "UnitVelocity_in_cm_per_s")
CGS = dict.fromkeys(UNITS, 1.0)
COSMOLOGY = ("Redshift", "Omega0", "OmegaLambda", "HubbleParam")
# Gadget's name for each of GIZMO's, and then of SWIFT's.
_DIALECTS = {
    "UnitLength_In_CGS": "UnitLength_in_cm",
    "UnitMass_In_CGS": "UnitMass_in_g",
    "UnitVelocity_In_CGS": "UnitVelocity_in_cm_per_s",
    "Gravitational_Constant_In_Code_Inits": "GravityConstantInternal",
    "Unit length in cgs (U_L)": "UnitLength_in_cm",
    "Unit mass in cgs (U_M)": "UnitMass_in_g",
    "Unit time in cgs (U_t)": "UnitTime_in_s",
}


def read_header(attributes: Mapping[str, Any]) -> tuple[dict[str, float], dict[str, float]]:
    """A snapshot's `header` and `settings`. As in Gadget, a zero stands for no value."""
    numbers = {
        _DIALECTS.get(name, name): float(np.max(value))
        for name, value in attributes.items()
        if np.size(value) and np.asarray(value).dtype.kind in "iuf"
    }
    stated = {name: value for name, value in numbers.items() if 0 < value < math.inf}
    length, mass, speed = map(stated.get, UNITS)
    if length and not speed and "UnitTime_in_s" in stated:
        speed = length / stated["UnitTime_in_s"]
    header, gravity = {"BoxSize": stated.get("BoxSize", 0.0)}, stated.get("GravityConstantInternal")
    if length and mass and speed:
        header |= dict(zip(UNITS, (length, mass, speed), strict=True))
        gravity = gravity or 1e3 * constants.G * mass / length / speed / speed
    if numbers.get("ComovingIntegrationOn", "Redshift" in stated or "OmegaLambda" in stated):
        header |= {name: numbers.get(name, 0.0) for name in COSMOLOGY}
    return header, {"gravity": gravity} if gravity else {}


def ignored_frame(header: Mapping[str, float], periodic: bool) -> str | None:
    """Words on what a run leaves out. A header has a box even if its run was not periodic."""
    said = []
    if header.get("BoxSize") and not periodic:
        said.append(
            f"the file's box, of edge {header['BoxSize']:g}, is being ignored: this run is in open "
            "space. Only SPH without gravity can be periodic, with the option box."
        )
    if "Redshift" in header:
        said.append(
            "the file's cosmology is being ignored: its comoving coordinates are taken as plain "
            "lengths, and its scale factor as the time."
        )
    return " Also, ".join(said) or None
