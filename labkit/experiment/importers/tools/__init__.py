"""The tables that other tools write. Each is known by its header, below any other output."""

import re
import unicodedata
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TextIO

from labkit.experiment.importers.records import Records
from labkit.experiment.importers.tools import google_benchmark, ncu, nvprof, optuna
from labkit.experiment.results import Results
from labkit.files.table import Table

# A header has a cell that matches each of the patterns.
_READERS: dict[tuple[str, ...], Callable[[Table, Records], None]] = {
    google_benchmark.HEADER: google_benchmark.read_table,
    ncu.HEADER: ncu.read_launches,
    ncu.SOURCE_PAGE: ncu.refuse_source_page,
    nvprof.HEADER: nvprof.read_summary,
    optuna.HEADER: optuna.read_trials,
}
_SEARCHED_CHARACTERS = 2**20


def read_tool_table(file: TextIO, path: Path, decimal: str | None) -> Results | None:
    """None, with the file back at its start, if no tool wrote it."""
    lines = file.read(_SEARCHED_CHARACTERS).split("\n")
    file.seek(0)
    for index, line in enumerate(lines):
        if line[:1].isdigit():
            continue
        cells = [cell.strip(' "') for cell in re.split("[,;\t|]", line)]
        header = next((h for h in (*_READERS, nvprof.PRINTED_HEADER) if _has(h, cells)), None)
        if header is None:
            continue
        records = Records()
        if header == nvprof.PRINTED_HEADER:
            nvprof.read_printed_summary(islice(file, index, None), records)
        else:
            table = Table(file, partial(_has, header), decimal, skip=index)
            table.learn_decimal_mark()
            _READERS[header](table, records)
        return records.results(path.name.partition(".")[0], "")
    return None


def _has(header: tuple[str, ...], cells: list[str], _: bool = False) -> bool:
    text = unicodedata.normalize("NFKC", "\n".join(cells))
    return all(re.search(f"(?im)^({pattern})$", text) for pattern in header)
