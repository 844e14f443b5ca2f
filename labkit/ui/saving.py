"""Runs lessons and saves them as GitHub shows them: `python -m labkit.ui.saving NOTEBOOK ...`."""

import base64
import io
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbclient
import nbformat

from labkit.errors import require
from labkit.ui.figure import FIGURE_MIME

_WIDGET_MIME = "application/vnd.jupyter.widget-view+json"
_PLOTLY_MIME = "application/vnd.plotly.v1+json"
_CELL_SECONDS = 600
_WIDTH = 900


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
        ).execute()
    return notebook


def _picture(figure: dict[str, Any]) -> str:
    """Kaleido has Plotly draw it, in the machine's Chrome or Chromium."""
    size = {"width": _WIDTH, "height": figure["layout"].get("height")}
    drawn = require("kaleido", "pictures").calc_fig_sync(figure, size, kopts={"mathjax": False})
    packed = io.BytesIO()
    images = require("PIL.Image", "pictures")
    with images.open(io.BytesIO(drawn)) as image:  # a palette makes it a third of the size
        image.convert("RGB").quantize(256, images.Quantize.MAXCOVERAGE).save(packed, "png")
    return base64.b64encode(packed.getvalue()).decode()


def _stills(outputs: list[Any]) -> Iterator[Any]:
    """A widget is dead without its kernel, and GitHub runs no script."""
    for output in outputs:
        shown = output.get("data", {})
        if figure := shown.get(FIGURE_MIME) or shown.get(_PLOTLY_MIME):
            yield nbformat.v4.new_output("display_data", {"image/png": _picture(figure)})
        elif _WIDGET_MIME not in shown and shown.get("text/plain") != "":  # a finished progress bar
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
