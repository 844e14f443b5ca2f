"""labkit lab."""

import os
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from labkit.errors import LabError
from labkit.folders import NOTEBOOKS

_FIRST = "00-start-here.ipynb"


def copy_notebooks(folder: Path) -> None:
    """Add the lessons that the folder lacks. One that is there may hold a user's edits."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for notebook in NOTEBOOKS.glob("*.ipynb"):
            if not (folder / notebook.name).exists():
                shutil.copyfile(notebook, folder / notebook.name)
    except OSError as error:
        raise LabError(f"cannot put the notebooks in {folder}: {error.strerror}.") from error


def command(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", help="Where your copies of the lessons are kept.")
    ] = Path("labkit-notebooks"),
    browser: Annotated[bool, typer.Option(help="Open a browser.")] = True,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The first port to try.")] = 8888,
) -> None:
    """Open JupyterLab on the first lesson."""
    copy_notebooks(folder)
    options = [
        f"--ServerApp.root_dir={folder.resolve()}",
        f"--LabApp.default_url=/lab/tree/{_FIRST}",
        "--ip=127.0.0.1",
        f"--port={port}",
    ]
    options += [] if browser else ["--no-browser"]
    options += ["--allow-root"] if os.geteuid() == 0 else []  # as on most rented GPUs
    os.execv(sys.executable, [sys.executable, "-m", "jupyterlab", *options])
