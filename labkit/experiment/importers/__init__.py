"""Reading results from any file that labkit knows: its own, another tool's or a log."""

import re
from collections.abc import Sequence
from pathlib import Path

from labkit.errors import LabError
from labkit.experiment.importers.csv_log import read_csv_log
from labkit.experiment.importers.tools import read_tool_table
from labkit.experiment.importers.tuner_json import read_tuner_json
from labkit.experiment.results import Results
from labkit.experiment.results_file import read_results
from labkit.files.table import Table
from labkit.files.text import open_text, reading

_OURS = re.compile(r'\s*\{.*"format"\s*:\s*\d')
_PEEK_CHARACTERS = 2**16


def read_any(path: Path, metrics: Sequence[str] = (), decimal: str | None = None) -> Results:
    """The contents decide the format. `metrics` names columns of a CSV that were measured."""
    kind = Path(path.name.removesuffix(".gz")).suffix.lower()
    with reading(path), open_text(path, errors="strict") as file:
        start = file.read(_PEEK_CHARACTERS)
        file.seek(0)
        if not start.strip():
            raise LabError("it is empty")
        if not start.lstrip().startswith("{"):
            if kind in (".json", ".jsonl"):
                raise LabError("it is not a JSON object, since it does not begin with {")
            found = read_tool_table(file, path, decimal)
            return found or read_csv_log(Table(file, decimal=decimal), path, metrics)
        if not _OURS.match(start) and kind != ".jsonl":
            return read_tuner_json(file, path)
    return read_results(path)
