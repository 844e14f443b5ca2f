"""Oclgrind, a simulator of OpenCL devices. It vets a kernel that was timed on any of them."""

import re
import shutil

from labkit.devices import DeviceInfo
from labkit.devices.memory import free_bytes
from labkit.errors import LabError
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
    r"(?:.*?At line (?P<line>\d+) \(column \d+\) of (?P<file>[^\n]+):$)?",
    re.MULTILINE | re.DOTALL,
)
_FAILURE = re.compile(r"OCLGRIND FATAL ERROR.*\n(.*)")
# Its race detector keeps this many bytes for each one of the arrays, and sets them up at this rate.
_SHADOW, _SHADOW_BYTES_A_SECOND = 56, 2**23


def sanitizers(info: DeviceInfo, nbytes: int, races: bool, seconds: float) -> list[Sanitizer]:
    if not (program := shutil.which("oclgrind")):
        raise LabError(
            "Oclgrind is not installed (apt install oclgrind, or conda install -c conda-forge "
            "oclgrind)"
        )
    limits = info.limits
    command = [program, "--uninitialized", "--max-errors", "1"]
    command += ["--build-options", "-cl-opt-disable"]  # the optimiser would drop an unset read
    for option, value in {
        "max-wgsize": limits.max_threads_per_block,
        "local-mem-size": limits.shared_bytes_per_block,
        "constant-mem-size": limits.max_allocation_bytes,
        "global-mem-size": limits.memory_bytes,
    }.items():
        command += [f"--{option}", str(value)]
    most = min(free_bytes() / 2 / _SHADOW, seconds * _SHADOW_BYTES_A_SECOND)
    name, looks_for = "Oclgrind", "races, accesses outside an array or unset values"
    if races and nbytes <= most:
        command.append("--data-races")
    else:
        name += f", which can look for races only in arrays of up to {most / 1e6:,.0f} MB in all,"
        looks_for = "accesses outside an array or unset values"
    return [Sanitizer(name, looks_for, command, "oclgrind", first_fault, own_failure)]


def first_fault(output: str) -> Fault | None:
    if not (found := _FAULT.search(output)):
        return None
    what = found["what"][0].lower() + found["what"][1:]
    what = re.sub(r"invalid (read|write) of size \d+", r"a \1 outside an array", what)
    return Fault(what, found["file"] or "", int(found["line"]) if found["line"] else None)


def own_failure(output: str) -> str | None:
    found = _FAILURE.search(output)
    return f"it cannot simulate this kernel ({found[1]})" if found else None
