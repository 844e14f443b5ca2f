"""A solver's output files: checked before it computes, and never written at another's cost."""

import sys
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated

import typer

from labkit.errors import LabError
from labkit.files.writing import check_writable, written_whole

Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Do not keep a file that an output replaces.")
]


def check_output(path: Path, *inputs: Path) -> None:
    """Refuse a path that cannot be written, or that is one of the command's inputs."""
    for source in inputs:
        if path.exists() and source.exists() and path.samefile(source):
            raise LabError(f"saving would overwrite the input, {source}. Choose another name.")
    check_writable(path)


def saving(path: Path, overwrite: bool) -> AbstractContextManager[Path]:
    """As `written_whole`. Unless told to overwrite, it keeps what it replaces, and says so."""

    def tell(kept: Path) -> None:
        print(f"The earlier {path} is kept as {kept.name}.", file=sys.stderr)

    return written_whole(path, None if overwrite else tell)
