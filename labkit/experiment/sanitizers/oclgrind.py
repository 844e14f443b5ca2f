"""Oclgrind, a simulator of OpenCL devices. It vets a kernel that was timed on any of them."""

import re
import shutil
from collections.abc import Sequence

from labkit.devices import DeviceInfo
from labkit.devices.memory import free_bytes
from labkit.errors import LabError
from labkit.experiment.experiment import Experiment
from labkit.experiment.fingerprint import without_c_comments
from labkit.experiment.sanitizers.sanitizer import Fault, Sanitizer

_KINDS = (
    r"Invalid (?:read|write) of size \d+",
    r"(?:Read-write|Write-write) data race at \w+ memory",
    r"Uninitialized (?:value|address|index)[^\n]*?",
    r"Controlflow depends on uninitialized value",
    r"Index \(-?\d+\) exceeds static array size \(\d+\)",
    r"Work-group divergence detected[^\n]*?",
)
_FAULT = re.compile(
    rf"^(?P<what>{'|'.join(_KINDS)})(?: at \w+ memory)?(?: address \w+)?$"
    r"(?P<details>(?:\n\t.*)*)",
    re.MULTILINE,
)
_PLACE = re.compile(r"(?P<code>.*)\n\tAt line (?P<line>\d+) \(column \d+\) of (?P<file>.+):")
# The check for unset values can fail at these calls, and would take the other checks with it.
_ENDS_THE_UNSET_CHECK = re.compile(
    r"\b(?:sincos|frexp|modf|fract|remquo|lgamma_r|atom(?:ic)?_xchg)\s*\("
)
# Sound kernels do these two: a ragged tile carries unset values, and tile[0][i] runs over all rows.
# Another report follows if such a value is used, or if such an index leaves the whole array.
_UNSET_IN_A_TILE = "Uninitialized value written to local memory"
_NOT_YET_A_FAULT = _UNSET_IN_A_TILE, "Index ("
_LAST_WORDS = "suppressing further errors"
_MOST_REPORTS, _LOOP_LINES = 10_000, 20
_MOST_BYTES = 2**32 - 1  # it reads each size into 32 bits
_FAILURE = re.compile(r"OCLGRIND FATAL ERROR.*\n(.*)")
# Its race detector keeps this many bytes for each one of the arrays, and sets them up at this rate.
_SHADOW, _SHADOW_BYTES_A_SECOND = 56, 2**23


def sanitizers(
    info: DeviceInfo, nbytes: int, experiment: Experiment, seconds: float
) -> list[Sanitizer]:
    if not (program := shutil.which("oclgrind")):
        raise LabError(
            "Oclgrind is not installed (apt install oclgrind, or conda install -c conda-forge "
            "oclgrind)"
        )
    limits = info.limits
    source = without_c_comments("\n".join(experiment.sources().values()))
    command = [program, "--max-errors", str(_MOST_REPORTS)]  # a fault may come after many others
    # The optimiser would drop an unset read, and a fused a * b + c counts all of a vector as unset
    # if one part is.
    command += ["--build-options", "-cl-opt-disable -ffp-contract=off"]
    for option, value in {
        "max-wgsize": limits.max_threads_per_block,
        "local-mem-size": limits.shared_bytes_per_block,
        "constant-mem-size": limits.max_allocation_bytes,
        "global-mem-size": limits.memory_bytes,
    }.items():
        command += [f"--{option}", str(min(value, _MOST_BYTES))]

    def tool(name: str, looks_for: str, *flags: str) -> Sanitizer:
        uncached = {"PYOPENCL_NO_CACHE": "1"}  # its cache does not know of those build options
        reading = first_fault, own_failure, uncached, _LAST_WORDS, in_doubt
        return Sanitizer(name, looks_for, [*command, *flags], "oclgrind", *reading)

    most = min(free_bytes() / 2 / _SHADOW, seconds * _SHADOW_BYTES_A_SECOND)
    name, kinds, flags = "Oclgrind", ["accesses outside an array"], []
    if experiment.may_race and nbytes <= most:
        kinds, flags = ["races", *kinds], ["--data-races"]
    else:
        name += f", which can look for races only in arrays of up to {most / 1e6:,.0f} MB in all,"
    if _ENDS_THE_UNSET_CHECK.search(source):
        return [
            tool(name, " or ".join(kinds), *flags),
            tool("Oclgrind", "unset values", "--uninitialized"),
        ]
    return [tool(name, f"{', '.join(kinds)} or unset values", *flags, "--uninitialized")]


def first_fault(output: str) -> Fault | None:
    for found in _FAULT.finditer(output):
        if _is_exchange(found):
            return None
        if found["what"].startswith(_NOT_YET_A_FAULT):
            continue
        places = list(_PLACE.finditer(found["details"]))
        torn = len(places) < 2 and not output[found.end() :].strip()  # its time ran out
        if not (found["what"].startswith("Read-write") and (torn or _is_swap_loop(places))):
            return _fault(found)
    return None


def in_doubt(output: str) -> Fault | None:
    """What might have led to a fault, had Oclgrind had reports left."""
    reports = _FAULT.finditer(output)
    found = next((each for each in reports if each["what"].startswith(_NOT_YET_A_FAULT)), None)
    return _fault(found) if found and not _is_exchange(found) else None


def _fault(found: re.Match[str]) -> Fault:
    what = found["what"][0].lower() + found["what"][1:]
    what = re.sub(r"invalid (read|write) of size \d+", r"a \1 outside an array", what)
    place = _PLACE.search(found["details"])
    return Fault(what, place["file"], int(place["line"])) if place else Fault(what)


def _is_exchange(found: re.Match[str]) -> bool:
    """Oclgrind takes a word that was unset before `atomic_xchg` as unset after it too."""
    place = _PLACE.search(found["details"])
    return found["what"] == _UNSET_IN_A_TILE and bool(place and "_xchg" in place["code"])


def _is_swap_loop(places: Sequence[re.Match[str]]) -> bool:
    """OpenCL adds floats atomically by a plain read and then a compare-and-swap, which fails if the
    value has changed since. Oclgrind calls that read a race."""
    reads = [each for each in places if " = load " in each["code"]]
    swaps = [each for each in places if "cmpxchg" in each["code"]]
    return any(
        read["file"] == swap["file"] and 0 <= int(swap["line"]) - int(read["line"]) <= _LOOP_LINES
        for read in reads
        for swap in swaps
    )


def own_failure(output: str) -> str | None:
    if any(map(_is_exchange, _FAULT.finditer(output))):
        return "it cannot follow local memory that atomic_xchg sets"
    found = _FAILURE.search(output)
    return f"it cannot simulate this kernel ({found[1]})" if found else None
