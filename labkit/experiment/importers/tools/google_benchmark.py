"""Google Benchmark's CSV and JSON. Each repetition is a trial, at its real time."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from labkit.errors import LabError
from labkit.experiment.importers.names import MILLISECONDS, failure_status, squeezed, unit_named
from labkit.experiment.importers.records import Records, figure_of
from labkit.files.table import Table

HEADER = ("name", "iterations", "real.time", "cpu.time", "time.unit|bytes.per.second")
_WORDS = ("name", "time_unit", "label", "error_occurred", "error_message")
_TIMES = {"real_time": "time", "cpu_time": "cpu_time"}
_BOOKKEEPING = {"family_index", "per_family_instance_index", "repetitions", "repetition_index"}
_BOOKKEEPING |= {"threads", "iterations", *_WORDS}
# The parts of a name that say how it was timed, and not what.
_TIMING = re.compile(r"(real|manual|process)_time|(min_(warmup_)?time|iterations|repeats):.*")
_STATISTICS = ("mean", "median", "stddev", "cv")
_IQR_PER_SIGMA = 1.349

Entry = Mapping[str, Any]


def read_table(table: Table, records: Records) -> None:
    fixed = {squeezed(name): name for name in (*_BOOKKEEPING, *_TIMES)}
    names = [fixed.get(squeezed(name), name) for name in table.names]
    entries = [
        {
            name: cell.strip() if name in _WORDS else table.numbers.read(cell, f"line {line}")
            for name, cell in zip(names, cells, strict=True)
        }
        for line, cells in table.rows()
    ]
    # The program's own output has neither.
    add_benchmarks(records, [e for e in entries if e["real_time"] or e.get("error_occurred")])


def add_benchmarks(records: Records, entries: Sequence[Entry]) -> None:
    runs = _runs([entry for entry in entries if not entry["name"].endswith(("_BigO", "_RMS"))])
    configs = [_config(run["name"]) for run in runs]
    absent = {name: "" for config in configs for name in config}
    records.start(list(absent))
    for run, config in zip(runs, configs, strict=True):
        message = run.get("error_message") or run.get("skip_message") or ""
        if str(run.get("error_occurred")).lower() == "true":
            records.add(absent | config, {}, failure_status(message), message)
        elif message or run.get("skipped"):
            records.add(absent | config, {}, "invalid", message)
        else:
            records.add(absent | config, _figures(records, run), "ok", "")


def _runs(entries: Sequence[Entry]) -> list[Entry]:
    """The repetitions. Where only their statistics were kept, the median stands for them."""
    repeated = {e["name"][:-7]: e for e in entries if e["name"].endswith("_stddev")}
    runs: list[Entry] = []
    statistics: dict[str, dict[str, Entry]] = {}
    for entry in entries:
        name, _, suffix = entry["name"].rpartition("_")
        # In CSV, only the name shows a statistic, whose `iterations` counts the repetitions.
        counted = name in repeated and entry["iterations"] == repeated[name]["iterations"]
        named = name in repeated and (suffix in _STATISTICS or counted)
        if squeezed(entry["run_type"]) == "aggregate" if "run_type" in entry else named:
            statistics.setdefault(entry.get("run_name", name), {})[suffix] = entry
        else:
            runs.append(entry)
    present = {run["name"] for run in runs}
    for name, found in statistics.items():
        if name not in present and (middle := found.get("median") or found.get("mean")):
            deviation = found.get("stddev", {}).get("real_time")
            spread = deviation and 100 * _IQR_PER_SIGMA * deviation / middle["real_time"]
            runs.append({**middle, "name": name, "time_spread (%)": spread})
    return runs


def _config(name: str) -> dict[str, Any]:
    """`BM_Copy/wide/64/unroll:4` is the benchmark `BM_Copy/wide`, with arg0 and unroll."""
    words, config = list[str](), dict[str, Any]()
    for part in name.split("/"):
        if words and _TIMING.fullmatch(part):
            continue
        if words and (argument := re.fullmatch(r"(?:([^:]+):)?(-?\d+)", part)):
            config[argument[1] or f"arg{len(config)}"] = int(argument[2])
        else:
            words.append(part)
    return {"benchmark": "/".join(words), **config}


def _figures(records: Records, run: Entry) -> dict[str, float]:
    # Versions that name no unit count in nanoseconds.
    unit, figures = unit_named(run.get("time_unit", "ns")), {}
    if unit not in MILLISECONDS:
        raise LabError(f"{run['name']} has the time_unit {unit!r}. It should be ns, us, ms or s")
    for label, value in run.items():
        if label not in _BOOKKEEPING and (figure := figure_of(value)) is not None:
            if label in _TIMES:
                figures[records.metric(f"{_TIMES[label]} (ms)")] = figure * MILLISECONDS[unit]
            else:
                figures[records.metric(label)] = figure
    return figures
