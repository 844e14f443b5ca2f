"""T4, the Open Autotuning Results Schema, version 1.0.0."""

from collections.abc import Mapping
from typing import Any

from labkit.experiment.importers.names import failure_status, squeezed
from labkit.experiment.importers.records import Records, figure_of

INVALIDITY = {
    "ok": "correct",
    "wrong": "correctness",
    "invalid": "constraints",
    "compile_error": "compile",
    "crashed": "runtime",
    "timeout": "timeout",
}
_STATUS = {word: status for status, word in INVALIDITY.items()}


def add_t4_result(records: Records, result: Mapping[str, Any]) -> None:
    config = result["configuration"]
    if not records.parameters:
        records.start(list(config))
    status = _STATUS.get(squeezed(str(result.get("invalidity", "correct"))), "crashed")
    if status == "ok" and result.get("correctness") == 0:
        status = "wrong"
    figures, message = {}, str(result.get("message", ""))
    needed = ("time", "__error__", *(result.get("objectives") or ()))
    for measurement in result.get("measurements") or ():
        label, value = measurement["name"], measurement["value"]
        if not (label and isinstance(label, str)):
            raise ValueError("a measurement has no name")
        if (figure := figure_of(value)) is not None:
            figures[records.metric(label, measurement.get("unit") or "")] = figure
        elif label in needed and not isinstance(value, list):
            message = message or str(value)
            status = failure_status(message) if status == "ok" else status
    if status == "ok" and figures:
        figures = records.spread((result.get("times") or {}).get("runtimes")) | figures
    records.add(config, figures, status, message)
