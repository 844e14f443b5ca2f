"""OpenTuner's default ensemble (Ansel et al. 2014), asked for as many as can be built at once.

OpenTuner has no constraints, so each of its proposals is moved to the nearest valid configuration.
"""

import logging
import math
import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np

from labkit.errors import require
from labkit.search.history import History, Proposals

# After this many rounds in a row that lead to nothing new, the nearest untried one is taken.
_PATIENCE = 8


def open_tuner(history: History, seed: int) -> Proposals:
    opentuner, generator = _import(), random.Random(seed)
    if not history.grid.axes:
        yield 0
        return
    with _isolated(generator):
        manager = _manager(opentuner, history)
    try:
        while True:
            for repeats in range(_PATIENCE + 1):
                with _isolated(generator):
                    asked = manager.get_desired_results()  # less what it had proposed before
                anew = repeats == _PATIENCE
                rows = [_nearest(history, each.configuration.data, anew) for each in asked]
                fresh = [row for row in dict.fromkeys(rows) if not history.tried[row]]
                yield from history.in_turn(np.array(fresh, np.intp))
                with _isolated(generator):
                    for each, row in zip(asked, rows, strict=True):
                        manager.report_result(each, _result(opentuner, history, row))
                if fresh:
                    break
            else:
                yield int(generator.choice(np.flatnonzero(~history.tried).tolist()))
    finally:
        manager.session.close()
        manager.engine.dispose()


def _result(opentuner: Any, history: History, row: int) -> Any:
    """OpenTuner minimises `time`, whatever that stands for."""
    cost = history.costs[history.rows.index(row)]
    if math.isnan(cost):
        return opentuner.Result(state="ERROR", time=math.inf)
    return opentuner.Result(time=cost)


def _import() -> Any:
    # Importing it replaces logging.Formatter, and starting it would send the whole program's log
    # to opentuner.log in the current folder.
    formatter = logging.Formatter
    try:
        with warnings.catch_warnings(action="ignore"):
            opentuner = require("opentuner", "opentuner")
            require("opentuner.api", "opentuner")
    finally:
        logging.Formatter = formatter  # type: ignore[misc]
    opentuner.tuningrunmain.init_logging = lambda: None
    logging.getLogger("opentuner").setLevel(logging.ERROR)
    return opentuner


@contextmanager
def _isolated(generator: random.Random) -> Iterator[None]:
    """OpenTuner draws from the global generator. Lend it ours, and leave the user's as it was."""
    theirs = random.getstate()
    random.setstate(generator.getstate())
    try:
        with warnings.catch_warnings(action="ignore"):  # it uses SQLAlchemy's legacy calls
            yield
    finally:
        generator.setstate(random.getstate())
        random.setstate(theirs)


def _manager(opentuner: ModuleType, history: History) -> Any:
    manipulator = opentuner.ConfigurationManipulator()
    for place, axis in enumerate(history.grid.axes):
        count = len(axis.values)
        manipulator.add_parameter(
            opentuner.IntegerParameter(f"p{place}", 0, count - 1)
            if axis.numeric
            else opentuner.EnumParameter(f"p{place}", list(range(count)))
        )
    arguments = opentuner.default_argparser().parse_args(
        ["--database=sqlite://", "--no-dups", "--quiet", f"--parallelism={history.width}"]
    )
    interface = opentuner.measurement.interface.DefaultMeasurementInterface(
        args=arguments,
        manipulator=manipulator,
        project_name="labkit",
        program_name="labkit",
        program_version="1",
    )
    # A resumed or warm-started run begins from its best so far.
    if np.isfinite(history.costs).any():
        best = history.rows[int(np.nanargmin(history.costs))]
        start = {f"p{i}": int(axis.codes[best]) for i, axis in enumerate(history.grid.axes)}
        interface.seed_configurations = lambda: [start]
    return opentuner.api.TuningRunManager(interface, arguments)


def _nearest(history: History, proposal: dict[str, int], untried: bool) -> int:
    distance = np.where(history.tried & untried, np.inf, 0)
    for place, axis in enumerate(history.grid.axes):
        gaps = np.abs(np.arange(len(axis.values)) - proposal[f"p{place}"])
        distance += (gaps / (len(gaps) - 1) if axis.numeric else gaps > 0)[axis.codes]
    return int(distance.argmin())
