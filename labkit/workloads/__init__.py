"""The built-in workloads. The experiment "foo" or "foo-bar" is in foo/experiment.py."""

import importlib
from pathlib import Path

from labkit.errors import LabError, unknown
from labkit.experiment import Experiment


def folders_with(module: str) -> list[str]:
    return sorted(path.parent.name for path in Path(__file__).parent.glob(f"*/{module}.py"))


def _experiments(folder: str) -> dict[str, Experiment]:
    module = importlib.import_module(f"{__name__}.{folder}.experiment")
    return {experiment.name: experiment for experiment in module.EXPERIMENTS}


def find_experiment(wanted: str | Experiment) -> Experiment:
    if isinstance(wanted, Experiment):
        return wanted
    if not isinstance(wanted, str):
        raise LabError(f"expected an experiment or the name of one, not {type(wanted).__name__}.")
    name, folders = wanted.strip().lower(), folders_with("experiment")
    folder = name.partition("-")[0]
    if folder in folders and name in (found := _experiments(folder)):
        return found[name]
    raise unknown("experiment", wanted, (n for folder in folders for n in _experiments(folder)))
