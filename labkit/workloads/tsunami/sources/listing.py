"""What a file of subfaults says, and turning that into faults once nothing is left open."""

import math
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from labkit.errors import LabError, unknown
from labkit.workloads.tsunami.formats.raster import METRES
from labkit.workloads.tsunami.sources.faults import REFERENCES, ROUNDING_KM, Fault

Subfault = tuple[int, dict[str, Any]]  # a line's number, and its quantities by name

MAX_SUBFAULTS = 50_000
PASCALS = {"pa": 1.0, "n/m2": 1.0, "mpa": 1e6, "gpa": 1e9, "dyne/cm2": 0.1, "dyn/cm2": 0.1}
# The quantities that need a unit, and the one that `Fault` has for each.
LENGTHS = {"depth": "km", "length": "km", "width": "km", "slip": "m"}
_ROCK_PA = (5e9, 1e11)


@dataclass(frozen=True)
class Listing:
    """Subfaults in the file's own `units`.

    `inverted` marks the result of an inversion, whose top row may stand above the sea floor.
    `moment_nm` is the seismic moment, where the file states one.
    """

    rows: list[Subfault]
    units: dict[str, str]
    reference: str | None = None
    inverted: bool = False
    moment_nm: float = 0.0


def check_count(subfaults: int) -> None:
    if subfaults > MAX_SUBFAULTS:
        raise LabError(f"it has more than the limit of {MAX_SUBFAULTS:,} subfaults.")


def faults_of(listing: Listing, reference: str | None, units: Mapping[str, str]) -> list[Fault]:
    """The options `reference` and `units` come before what the file says."""
    if not listing.rows:
        raise LabError("it has a header, but no faults below it.")
    units = {**listing.units, **_checked(units)}
    _ask_for_what_is_open(listing, reference, units)
    faults, lowered = [], list[float]()
    for line, row in listing.rows:
        point = _reference(reference or row.get("reference") or listing.reference or "")
        sizes = {
            f"{name}_{ours}": row[name] * (METRES[units[name]] / METRES[ours])
            for name, ours in LENGTHS.items()
        }
        rise = sizes["width_km"] / 2 * math.sin(math.radians(row["dip"]))
        if listing.inverted and point == "centroid" and 0 <= sizes["depth_km"] < rise - ROUNDING_KM:
            lowered.append(rise - sizes["depth_km"])
            sizes["depth_km"] = rise
        if "rigidity" in row and units.get("rigidity") in PASCALS:
            sizes["rigidity_pa"] = row["rigidity"] * PASCALS[units["rigidity"]]
        place = {name: row[name] * METRES.get(units.get(name, ""), 1) for name in ("lon", "lat")}
        angles = {name: row[name] for name in ("strike", "dip", "rake")}
        try:
            faults.append(Fault(reference=point, **place, **angles, **sizes))
        except LabError as error:
            raise LabError(f"line {line}: {error}") from error
    if lowered:
        warnings.warn(
            f"{len(lowered):,} subfaults stood above the sea floor, and were lowered to it, by up "
            f"to {max(lowered):.2g} km.",
            stacklevel=1,
        )
    return _with_moment(faults, listing.moment_nm)


def _with_moment(faults: list[Fault], moment_nm: float) -> list[Fault]:
    """A stated moment gives the mean rigidity, unless no rock has it and so a unit is wrong."""
    potency = sum(fault.moment_nm / fault.rigidity_pa for fault in faults)
    if not _ROCK_PA[0] * potency < moment_nm < _ROCK_PA[1] * potency:
        return faults
    return [replace(fault, rigidity_pa=moment_nm / potency) for fault in faults]


def _checked(units: Mapping[str, str]) -> dict[str, str]:
    tidy = {name.lower(): str(unit).lower() for name, unit in units.items()}
    for name, unit in tidy.items():
        if name not in LENGTHS:
            raise unknown("quantity in units", name, LENGTHS)
        if unit not in METRES:
            raise unknown(f"unit of {name}", unit, ("km", "m", "cm"))
    return tidy


def _ask_for_what_is_open(listing: Listing, reference: str | None, units: dict[str, str]) -> None:
    questions = []
    if not (reference or listing.reference or "reference" in listing.rows[0][1]):
        questions.append(
            "does not say which point of a subfault its position and depth are: set reference "
            f"(--reference) to one of {', '.join(map(repr, REFERENCES))}"
        )
    if bare := [name for name in LENGTHS if units.get(name) not in METRES]:
        example = ",".join(f"{name}={LENGTHS[name]}" for name in bare)
        questions.append(
            f"gives no known unit for {', '.join(bare)}: set units, as in --units {example}"
        )
    if questions:
        raise LabError(f"it {'. It also '.join(questions)}.")


def _reference(given: str) -> str:
    words = " ".join(re.findall("[a-z]+", given.lower())).replace("centre", "center")
    return words if words in REFERENCES else given
