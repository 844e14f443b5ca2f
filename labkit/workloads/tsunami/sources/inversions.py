"""Finite-fault inversions: the FSP files of SRCMOD and the USGS, and UCSB's tables.

Both list segments. Each has its sizes in comments, a commented header, and a row for each subfault.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from labkit.errors import LabError
from labkit.files.numbers import Numbers
from labkit.workloads.tsunami.formats.raster import name_and_unit
from labkit.workloads.tsunami.sources.listing import Listing, Subfault, check_count

FSP = re.compile(r"FINITE-SOURCE RUPTURE MODEL|X==EW", re.IGNORECASE)
UCSB = re.compile(r"#\s*Fault_segment\s*=", re.IGNORECASE)
_SETTING = re.compile(r"\b(\w+)(?:\([\w -]*\))?\s*=\s*([-+]?\.?\d[\d.]*(?:e[-+]?\d+)?)")
_HEADING = re.compile(r"[^\s(]+(?:\s*\([^)]*\))?")
_ANGLES: tuple[str, ...] = ("strike", "dip", "rake")
_READ = ("lat", "lon", "depth", "slip", *_ANGLES, "rigidity", "mo")
_OTHER_NAMES = {"z": "depth", "strk": "strike", "mu": "rigidity"}
_FSP_UNKNOWN = 999  # either sign stands for a value that the authors did not give


@dataclass
class _Segment:
    """The settings in the comments above a table, its columns' units, and its rows."""

    settings: dict[str, float] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    rows: list[Subfault] = field(default_factory=list)


def read_ucsb(text: str, decimal: str | None) -> Listing:
    """The USGS's `.param` files have this layout too, without units in the header."""
    above, *segments = _segments(text, "#", r"fault_segment\s*=", Numbers(decimal))
    _check_count("segments", len(segments), above.settings.get("fault_segments"))
    rows: list[Subfault] = []
    for segment in segments:
        nx, ny, dx, dy = _needed(segment.settings, ["nx", "ny", "dx", "dy"])
        _check_count("subfaults in a segment", len(segment.rows), nx * ny)
        rows += _completed(segment, {"length": dx, "width": dy})
    units = {"depth": "km", "length": "km", "width": "km", "slip": "cm"}
    moment_nm = 1e-7 * sum(row.get("mo", 0) for _, row in rows)  # from dyne cm
    return Listing(rows, units | segments[0].units, "centroid", inverted=True, moment_nm=moment_nm)


def read_fsp(text: str, decimal: str | None) -> Listing:
    whole, *segments = _segments(text, "%", r"segment\s*#", Numbers(decimal))
    _check_count("segments", len(segments) or 1, whole.settings.get("nsg"))
    rows: list[Subfault] = []
    for segment in segments or [whole]:
        own = segment.settings
        grid = own.get("nx", 0) * own.get("nz", 0)
        _check_count("subfaults in a segment", len(segment.rows), own.get("nsbfs", grid))
        settings = whole.settings | _subfault_size(segment, whole) | own
        settings = {name: v for name, v in settings.items() if abs(v) != _FSP_UNKNOWN}
        dx, dz = _needed(settings, ["dx", "dz"])
        angles = {name: settings[name] for name in _ANGLES if name in settings}
        rows += _completed(segment, {"length": dx, "width": dz, **angles})
    units = {"depth": "km", "length": "km", "width": "km", "slip": "m"}
    if stated := re.search(r"(?i)\bSLIP in (\w+)", text):
        units["slip"] = stated[1].lower()
    point = re.search(r"(?i)given for (?:the )?(top[- ])?cent(?:er|re) of each", text)
    reference = point and ("top center" if point[1] else "centroid")
    return Listing(rows, units, reference, inverted=True, moment_nm=whole.settings.get("mo", 0))


def _segments(text: str, mark: str, opening: str, numbers: Numbers) -> list[_Segment]:
    """What comes before the first segment, and then each one."""
    segments, names, width, count = [_Segment()], list[str](), 0, 0
    for line, content in enumerate(map(str.strip, text.lower().split("\n")), 1):
        if content.startswith(mark):
            content = content.lstrip(f"{mark} \t")
            if re.match(opening, content):
                segments.append(_Segment())
                names = []
            headings = list(map(_heading, _HEADING.findall(content)))
            if {"lat", "lon", "slip"} <= dict(headings).keys():
                names, width = [name for name, _ in headings], 0
                segments[-1].units = {name: unit for name, unit in headings if unit}
            for name, value in _SETTING.findall(content):
                setting = numbers.needed(value.rstrip("."), line, name)
                segments[-1].settings.setdefault(_OTHER_NAMES.get(name, name), setting)
        elif names and (cells := content.split()) and not content.startswith("```"):
            wanted = {name: names.index(name) for name in _READ if name in names}
            width = width or max(len(cells), max(wanted.values()) + 1)
            if len(cells) != width:
                raise LabError(f"line {line} has {len(cells)} columns, not {width}. Is it cut off?")
            check_count(count := count + 1)
            numbers.learn(cells[:2], small=True)
            row = {name: numbers.needed(cells[at], line, name) for name, at in wanted.items()}
            segments[-1].rows.append((line, row))
    return segments


def _heading(text: str) -> tuple[str, str]:
    name, unit = name_and_unit(text)
    return _OTHER_NAMES.get(name, name), unit


def _subfault_size(segment: _Segment, whole: _Segment) -> dict[str, float]:
    """The USGS states only the first segment's Dx and Dz. The others follow from their rows."""
    area = segment.settings.get("len", 0) * segment.settings.get("wid", 0)
    stated = whole.settings.get("dx", 0) * whole.settings.get("dz", 0) * len(segment.rows)
    down = len({row.get("depth") for _, row in segment.rows})
    if segment is whole or not area or not down or len(segment.rows) % down:
        return {}
    dx, dz = segment.settings["len"] * down / len(segment.rows), segment.settings["wid"] / down
    # On a curved fault no two depths are alike, and the rows show nothing.
    return (
        {}
        if down == len(segment.rows) and abs(stated - area) < 0.02 * area
        else {"dx": dx, "dz": dz}
    )


def _completed(segment: _Segment, shared: dict[str, float]) -> Iterator[Subfault]:
    for line, row in segment.rows:
        _needed(shared | row, ["depth", *_ANGLES])
        yield line, _dipping_right(shared | row)


def _dipping_right(row: dict[str, Any]) -> dict[str, Any]:
    """A dip over 90° is the same plane, seen from the other end."""
    turned = {"strike": (row["strike"] + 180) % 360, "dip": 180 - row["dip"], "rake": -row["rake"]}
    return row | turned if 90 < row["dip"] < 180 else row


def _needed(given: dict[str, float], names: Sequence[str]) -> list[float]:
    if missing := [name for name in names if name not in given]:
        raise LabError(f"a segment's header does not give {' or '.join(missing)}.")
    return [given[name] for name in names]


def _check_count(what: str, found: int, stated: float | None) -> None:
    if not found or (stated and stated > 0 and found != stated):
        promise = f", but its header promises {stated:g}" if stated else ""
        raise LabError(f"it has {found:,} {what}{promise}. Is it cut off?")
