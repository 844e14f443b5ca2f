"""Finding the workloads' experiments, recordings and benchmarks by name."""

import importlib
import warnings
from collections.abc import Iterator
from types import ModuleType

from labkit.errors import LabError, unknown
from labkit.experiment.experiment import Experiment
from labkit.workload_folders import workloads


def parts(module: str, likeliest: str = "") -> Iterator[ModuleType]:
    """That module of each workload that has it, imported one by one from the likeliest."""
    for workload in sorted(workloads(), key=lambda each: each.name != likeliest):
        if (workload.folder / f"{module}.py").exists():
            try:
                yield importlib.import_module(f"{workload.package}.{module}")
            except ImportError as error:
                warnings.warn(f"the workload {workload.name} is left out: {error}.", stacklevel=1)


def find_experiment(wanted: str | Experiment) -> Experiment:
    """The experiments "foo" and "foo-bar" belong to the workload foo."""
    if isinstance(wanted, Experiment):
        return wanted
    if not isinstance(wanted, str):
        raise LabError(f"expected an experiment or the name of one, not {type(wanted).__name__}.")
    name, known = wanted.strip().lower(), []
    for module in parts("experiment", name.partition("-")[0]):
        for experiment in module.EXPERIMENTS:
            if experiment.name.lower() == name:
                found: Experiment = experiment
                return found
            known.append(experiment.name)
    raise unknown("experiment", wanted, known)
