"""labkit.winners."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from labkit.analysis.production.devices import by_device
from labkit.analysis.production.winners import Winners, winners_of
from labkit.api.loading import Source, each_source, read_as, results_of
from labkit.errors import LabError
from labkit.experiment import Results, Selection
from labkit.search.objective import choose_objective
from labkit.search.sizes import Sizes, size_names


def winners(
    results: Source | Sequence[Source],
    parameters: Selection | None = None,
    *,
    objective: str | None = None,
    direction: str | None = None,
    sizes: Sizes = None,
    decimal: str | None = None,
) -> Winners:
    """Find the winner for each problem size and device, to look up or to export as code.

    `results` are results, tuning runs or files, or a list of them, and `parameters` selects their
    rows. `decimal` is as in `load`, and the rest are as in `tune`.
    """
    named: dict[str, Results] = {}
    for number, source in enumerate(each_source(results), 1):
        name = Path(source).name.partition(".")[0] if isinstance(source, str | PathLike) else ""
        name = name if name and name not in named else f"{name or 'results'} {number}"
        named[name] = results_of(read_as(source, objective, decimal), parameters, objective)
    if not named:
        raise LabError("winners are found in at least one file or set of results.")
    first = next(iter(named.values()))
    goal = choose_objective(first.header, objective, direction, first.metrics)
    names = size_names(first.header, sizes)
    return winners_of(by_device(named, goal, names), goal, names)
