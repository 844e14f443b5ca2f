"""What a user may give as an experiment: one, its name, a script that makes one, or a T1 file."""

import re
import runpy
import sys
import traceback
from contextlib import redirect_stdout
from os import PathLike, fspath
from pathlib import Path
from typing import Any
from unittest import mock

from labkit.errors import LabError, unknown
from labkit.experiment import Experiment
from labkit.experiment.registry import find_experiment
from labkit.files.paths import user_path


def experiment_of(given: object) -> Experiment | None:
    """None for anything else, such as results or a file of them."""
    if isinstance(given, Experiment):
        return given
    if not isinstance(given, str | PathLike):
        return None
    if script := re.fullmatch(r"(.*\.py)(?::(\w+))?", text := fspath(given), re.IGNORECASE):
        return _from_script(user_path(script[1]), script[2])
    path = user_path(text)
    # An experiment's name has no dot or slash, so a mistyped path is reported as a path.
    if isinstance(given, str) and not (path.is_file() or "." in text or "/" in text):
        return find_experiment(text)
    from labkit.api.t1 import is_t1, read_t1

    try:
        return read_t1(path) if is_t1(path) else None
    except OSError as error:
        raise LabError(f"cannot read {path}: {error.strerror}.") from error


def experiment_to_run(given: object) -> Experiment:
    if found := experiment_of(given):
        return found
    what = given if isinstance(given, str | PathLike) else type(given).__name__
    raise LabError(f"expected an experiment, the name of one, a script or a T1 file, not {what}.")


def _from_script(path: Path, name: str | None) -> Experiment:
    """It runs as if imported, so what stands under `if __name__ == "__main__"` does not."""
    if not path.is_file():
        raise LabError(f"cannot read {path}: there is no such file.")
    # It stays on the path, since the worker must find the modules beside the script too.
    sys.path.insert(0, str(path.resolve().parent))
    try:
        with redirect_stdout(sys.stderr), mock.patch.object(sys, "argv", [str(path)]):
            defined = runpy.run_path(str(path), run_name="labkit_script")
            return _picked(defined, name)
    except (Exception, SystemExit) as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)
        ]
        kind = "" if isinstance(error, LabError) else f"{type(error).__name__}: "
        raise LabError(f"{path}{f', line {lines[-1]}' if lines else ''}: {kind}{error}") from error


def _picked(defined: dict[str, Any], name: str | None) -> Experiment:
    made = {key: value for key, value in defined.items() if isinstance(value, Experiment)}
    if name is not None:
        if name not in defined:
            raise unknown("experiment", name, made)
        found = defined[name]() if callable(defined[name]) else defined[name]
        if not isinstance(found, Experiment):
            raise LabError(f"{name} is no experiment, nor a function that returns one.")
        return found
    baselines = [each.baseline for each in made.values()]
    own = {each: key for key, each in made.items() if each not in baselines}
    if not own:
        raise LabError(
            "it names no experiment. Give one a name, as in `mine = labkit.kernel(...)`."
        )
    if len(own) > 1:
        raise LabError(f"it makes {', '.join(own.values())}. Pick one, as in FILE.py:NAME.")
    return next(iter(own))
