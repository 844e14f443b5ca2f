"""What other people call their metrics and their failures, in our terms."""

import re
import unicodedata

from labkit.experiment.metrics import METRICS, Metric

MILLISECONDS = {"ns": 1e-6, "µs": 1e-3, "ms": 1.0, "s": 1e3, "min": 6e4}

_UNITS = {
    spelling: unit
    for unit, spellings in {
        "ns": "ns nsec nanoseconds",
        "µs": "us µs μs usec microseconds",
        "ms": "ms msec millis milliseconds miliseconds",  # T4 files have the last
        "s": "s sec secs seconds",
        "%": "% pct percent",
        "GB/s": "gb/s gbs gbps",
        "J": "j joules",
        "W": "w watts",
    }.items()
    for spelling in spellings.split()
}
_ALIASES = {
    alias: name
    for name, aliases in {
        "time": "runtime kerneltime exectime executiontime elapsed elapsedtime duration tempo",
        "gflops": "gflop gflopss",
        "sm_efficiency": "smeff smcyclesactiveavgpctofpeaksustainedelapsed",
        "gflops_per_watt": "gflopsw",
    }.items()
    for alias in aliases.split()
}
# A name's last word says what it is: `copy_time` is a time, and `time_steps` is not.
_DIRECTIONS = {
    "min": "time runtime latency duration elapsed cycles cost loss error energy power "
    "times runtimes timings",
    "max": "flops gflops tflops mflops throughput bandwidth efficiency occupancy speedup score "
    "performance perf fps accuracy utilization utilisation",
}
_FAILURES = {
    "timeout": r"time.?out|timed.out|hang|hung",
    "compile_error": r"compil|build",
    "wrong": r"wrong|incorrect|correctness|mismatch|verif",
    "invalid": r"invalid|constraint|skip|unsupported",
}
_SUCCESSES = {"ok", "correct", "success", "succeeded", "pass", "passed", "done", "valid", "true"}
_SUCCESSES |= {"yes", "complete", "completed", "finished"}


def squeezed(name: str) -> str:
    """Without case, spaces or punctuation: `SM efficiency` is `smefficiency`."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


_OURS = {squeezed(name): name for name in METRICS} | _ALIASES


def unit_named(text: str) -> str:
    return _UNITS.get(text.strip().lower(), text.strip())


def metric_named(label: str, unit: str = "") -> tuple[str, Metric]:
    """`Time (us)` is our `time`, in µs. The direction is None where the label does not tell."""
    name = unicodedata.normalize("NFKC", label).strip()
    if found := re.fullmatch(r"(.*\S)\s*[(\[]([^()\[\]]{1,24})[)\]]", name):
        name, unit = found[1], found[2]
    elif (found := re.fullmatch(r"(.+?)[\s_/]+([^\s_]+)", name)) and found[2].lower() in _UNITS:
        # In block_w or GFLOP/s the last letter is no unit of its own.
        if squeezed(name) not in _OURS and (len(found[2]) > 1 or _direction(found[1], "")):
            name, unit = found[1], found[2]
    elif len(name) > 1 and unit_named(name) in MILLISECONDS and name.lower() in _UNITS:
        name, unit = "time", name
    name, unit = _OURS.get(squeezed(name), name), unit_named(unit)
    if ours := METRICS.get(name):
        # A bare `time` could be in any unit, where a bare `gflops` could not.
        implied = ours.unit if name in ("gflops", "sm_efficiency", "gflops_per_watt") else ""
        return name, Metric(unit or implied, ours.direction)
    return name, Metric(unit, _direction(name, unit))


def _direction(name: str, unit: str) -> str | None:
    if ours := METRICS.get(_OURS.get(squeezed(name), "")):
        return ours.direction
    if unit in (*MILLISECONDS, "J", "W"):
        return "min"
    if (unit or name).lower().endswith(("/s", "per_second", "per second", "/w", "/j")):
        return "max"
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    last = words[-1] if words else ""
    return next((way for way, names in _DIRECTIONS.items() if last in names.split()), None)


def failure_status(words: str) -> str:
    """The status for what a file says in place of a figure."""
    fitting = (status for status, cue in _FAILURES.items() if re.search(cue, words, re.IGNORECASE))
    return next(fitting, "crashed")


def stated_status(words: str) -> str:
    """The status for what a file says in a field that is meant for one."""
    return "ok" if squeezed(words) in _SUCCESSES else failure_status(words)
