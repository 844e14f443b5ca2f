"""Kernel Tuner's cache files."""

from collections.abc import Mapping
from typing import Any

from labkit.experiment.importers.names import failure_status
from labkit.experiment.importers.records import Records, figure_of

_ERRORS = {"ErrorConfig", "InvalidConfig", "CompilationFailedConfig", "RuntimeFailedConfig"}
# The tuner's own running costs, which say nothing of the kernel.
_BOOKKEEPING = {"benchmark_time", "framework_time", "strategy_time", "verification_time"}
_BOOKKEEPING |= {"timestamp", "times", "__error__"}


def add_cache_entry(records: Records, entry: Mapping[str, Any]) -> None:
    figures, error = {}, entry.get("__error__")
    for label, value in entry.items():
        if label in _BOOKKEEPING or label in records.parameters:
            continue
        if (figure := figure_of(value)) is not None:
            unit = "ms" if label in ("time", "compile_time") else ""
            figures[records.metric(label, unit)] = figure
        elif label == "time" or (isinstance(value, str) and value in _ERRORS):
            error = error or str(value)
    if error:
        records.add(entry, {}, failure_status(str(error)), str(error))
    else:
        records.add(entry, figures | records.spread(entry.get("times")), "ok", "")
