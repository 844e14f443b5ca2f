"""Runs lessons and saves them as GitHub shows them: `python -m labkit.ui.saving NOTEBOOK ...`."""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbclient
import nbformat

from labkit.ui.figure import AS_PICTURES

_WIDGET_MIME = "application/vnd.jupyter.widget-view+json"
_CELL_SECONDS = 600


def executed(path: Path) -> Any:
    """The notebook with fresh outputs. It runs in an empty folder; an error in a cell is raised."""
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as folder:
        nbclient.NotebookClient(
            notebook,
            timeout=_CELL_SECONDS,
            kernel_name="python3",
            record_timing=False,
            resources={"metadata": {"path": folder}},
        ).execute(env={**os.environ, AS_PICTURES: "1"})
    return notebook


def _stills(outputs: list[Any]) -> Iterator[Any]:
    """A widget is dead without its kernel."""
    for output in outputs:
        shown = output.get("data", {})
        if shown.pop(_WIDGET_MIME, None) and set(shown) <= {"text/plain"}:
            continue
        if shown.get("text/plain") != "":  # what a progress bar leaves behind
            yield output


def save(path: Path) -> None:
    notebook = executed(path)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = list(_stills(cell.outputs))
    notebook.metadata = {
        "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
        "language_info": {"name": "python"},
    }
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        save(Path(name))
