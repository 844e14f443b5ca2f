"""Optuna's trials, as `study.trials_dataframe().to_csv()` writes them."""

import re
from typing import Any

from labkit.experiment.importers.names import squeezed
from labkit.experiment.importers.records import Records, figure_of
from labkit.files.numbers import FIGURE, Numbers
from labkit.files.table import Table

HEADER = ("values?(_.+)?", "params[_ ].+|datetime_start")
# A pruned trial's value is from part of its run, and must not compete with the others.
_STATUS = {"complete": "ok", "pruned": "invalid"}


def read_trials(table: Table, records: Records) -> None:
    # With `multi_index`, the second half of each name is on the line below.
    halves = zip(table.names, table.units + [""] * table.width, strict=False)
    labels = ["_".join(filter(None, pair)) for pair in halves]
    parameters = {at: label[7:] for at, label in enumerate(labels) if _is(label, "params_")}
    measured = {
        at: re.sub(r"(?i)^values?_(?!\d+$)", "", label)
        for at, label in enumerate(labels)
        if _is(label, "value") or _is(label, "user_attrs_")
    }
    records.start(list(parameters.values()))
    for at in measured:
        records.metric(measured[at])  # the objective comes first, whichever trial has it first
    states = [at for at, label in enumerate(labels) if label.lower() == "state"]
    for line, cells in table.rows():
        # Older versions write TrialState.COMPLETE.
        state = squeezed(cells[states[0]]).removeprefix("trialstate") if states else "complete"
        if state in ("running", "waiting"):
            continue
        config = {name: _setting(cells[at], table.numbers, line) for at, name in parameters.items()}
        figures = {
            records.metric(label): figure
            for at, label in measured.items()
            if (figure := figure_of(table.numbers.read(cells[at], f"line {line}"))) is not None
        }
        status = _STATUS.get(state, "crashed")
        records.add(config, figures, status, "" if status == "ok" else state)


def _is(label: str, kind: str) -> bool:
    return label.lower().replace(" ", "_").startswith(kind)


def _setting(text: str, numbers: Numbers, line: int) -> Any:
    """pandas writes 32 as 32.0 once any trial lacks that parameter."""
    text = text.strip()
    number = numbers.read(text, f"line {line}") if FIGURE.fullmatch(text) else None
    if number is None:
        return {"true": True, "false": False}.get(text.lower(), text)
    return int(number) if number.is_integer() else number
