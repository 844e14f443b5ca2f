"""A JSON document from another tool: its keys show a cache, T4 or Google Benchmark's."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

from labkit.errors import LabError
from labkit.experiment.importers.json_stream import CutOff, JsonStream
from labkit.experiment.importers.kernel_tuner import add_cache_entry
from labkit.experiment.importers.names import unit_named
from labkit.experiment.importers.records import Records, check_size
from labkit.experiment.importers.t4 import add_t4_result
from labkit.experiment.importers.tools.google_benchmark import add_benchmarks
from labkit.experiment.results import Results


def read_tuner_json(file: TextIO, path: Path) -> Results:
    stream, records = JsonStream(file), Records()
    try:
        about = _walk(stream, records, path)
    except (LabError, UnicodeDecodeError):
        raise
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        cause = f"an entry lacks {error}" if isinstance(error, KeyError) else error
        raise LabError(f"it is damaged near line {stream.line} ({cause})") from error
    # T4 may state its unit after its results, and often leaves it out of each measurement.
    if (time := records.metrics.get("time")) and not time.unit:
        records.metrics["time"] = replace(time, unit=unit_named(str(about.get("timeunit", "ms"))))
    name = about.get("kernel_name") or path.name.partition(".")[0]
    return records.results(str(name), str(about.get("device_name") or ""))


def _walk(stream: JsonStream, records: Records, path: Path) -> dict[str, Any]:
    """Fills `records`, and returns the document's other members."""
    about: dict[str, Any] = {}
    waiting: list[Any] = []
    benchmarks: list[Any] = []
    found = False
    try:
        for key in stream.names():
            found |= key in ("cache", "results", "benchmarks")
            if key == "cache":
                for _ in stream.names():
                    waiting.append(stream.value())
                    _add_waiting(records, about, waiting)
            elif key == "results":
                for result in stream.items():
                    add_t4_result(records, result)
            elif key == "benchmarks":
                for entry in stream.items():
                    benchmarks.append(entry)
                    check_size(len(benchmarks))
            elif key == "metadata":
                about |= stream.value()
            else:
                about[key] = stream.value()
    except CutOff as cut:
        if cut.torn and found:
            warnings.warn(f"{path}: the last entry was cut off, and is dropped.", stacklevel=1)
    if not found:
        raise LabError(
            "it is JSON, but neither a Kernel Tuner cache (it has no `cache`), "
            "nor T4 (it has no `results`), nor Google Benchmark's (it has no `benchmarks`), "
            "nor labkit's (it has no `format`)"
        )
    if benchmarks:
        add_benchmarks(records, benchmarks)
    _add_waiting(records, about, waiting)
    if waiting:
        raise LabError("it is a Kernel Tuner cache without `tune_params_keys`")
    return about


def _add_waiting(records: Records, about: dict[str, Any], waiting: list[Any]) -> None:
    """A file that was saved with sorted keys names its parameters after its entries."""
    if not records.parameters:
        records.start(list(about.get("tune_params_keys") or about.get("tune_params") or ()))
    if records.parameters:
        for entry in waiting:
            add_cache_entry(records, entry)
        waiting.clear()
