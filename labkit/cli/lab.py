"""labkit lab."""

import json
import os
import shutil
import sys
import sysconfig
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
    # Terminals and kernels then find labkit, even if its environment is not the active one.
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    shell = os.environ.get("SHELL") or shutil.which("bash") or "sh"
    options = [
        f"--ServerApp.root_dir={folder.resolve()}",
        f"--LabApp.default_url=/lab/tree/{_FIRST}",
        "--ip=127.0.0.1",
        f"--port={port}",
        # By default a terminal may get a login shell, whose profile sets a PATH of its own.
        f"--ServerApp.terminado_settings={json.dumps({'shell_command': [shell]})}",
    ]
    options += [] if browser else ["--no-browser"]
    options += ["--allow-root"] if os.geteuid() == 0 else []  # as on most rented GPUs
    os.execv(sys.executable, [sys.executable, "-m", "jupyterlab", *options])
