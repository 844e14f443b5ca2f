"""The command line. `labkit foo` is the function `command` in foo.py, imported when needed."""

import importlib
import io
import sys
import warnings
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

import typer

from labkit.errors import LabError

_SHARED = {"__init__", "common", "runs", "sweep_summary"}


def _version(asked: bool) -> None:
    if asked:
        print(metadata.version("labkit"))
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, help="Print the version.")
    ] = False,
) -> None:
    """A performance lab for GPU code."""


def _warn(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    names = sorted({path.stem for path in Path(__file__).parent.glob("*.py")} - _SHARED)
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_root)
    for name in arguments[:1] if arguments and arguments[0] in names else names:
        app.command(name)(importlib.import_module(f"{__name__}.{name}").command)
    with warnings.catch_warnings():
        warnings.showwarning = _warn
        try:
            app(arguments, prog_name="labkit")
        except LabError as error:
            print(f"error: {error}", file=sys.stderr)
            sys.exit(2)
