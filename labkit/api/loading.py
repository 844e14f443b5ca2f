"""labkit.load and labkit.export."""

from collections.abc import Mapping, Sequence
from os import PathLike

from labkit.errors import LabError
from labkit.experiment import Results, Selection
from labkit.experiment.export import export_results
from labkit.experiment.importers import read_any
from labkit.files.paths import user_path
from labkit.search.tuned import Tuned

Source = Results | Tuned | str | PathLike[str]


def load(
    path: str | PathLike[str], *, metrics: Sequence[str] | str = (), decimal: str | None = None
) -> Results:
    """Read labkit's own results, a CSV log or another tool's file, gzipped or not.

    The tools are Kernel Tuner (and T4), Optuna, Google Benchmark, `ncu --csv` and nvprof.
    `metrics` names columns of a CSV that were measured, but would be taken for parameters.
    `decimal` is its decimal mark, "." or ",", where a number such as 1,024 has two readings.
    """
    return read_any(user_path(path), [metrics] if isinstance(metrics, str) else metrics, decimal)


def export(results: Source, path: str | PathLike[str]) -> None:
    """Write a new file: .csv, .json (T4) or .jsonl (labkit's own), with .gz added to compress."""
    export_results(results_of(results), user_path(path))


def each_source(given: Source | Sequence[Source]) -> list[Source]:
    return list(given) if isinstance(given, Sequence) and not isinstance(given, str) else [given]


def read_as(source: Source, metric: str | None, decimal: str | None) -> Source:
    """A file whose decimal mark is given is read now, for functions that take no such option."""
    if decimal and isinstance(source, str | PathLike):
        return load(source, metrics=metric or (), decimal=decimal)
    return source


def results_of(
    source: Source, selection: Selection | None = None, metric: str | None = None
) -> Results:
    """The selected trials of some results, or of a file in which `metric` is expected."""
    if isinstance(source, str | PathLike):
        source = load(source, metrics=metric or ())
    elif isinstance(source, Tuned):
        source = source.results
    elif not isinstance(source, Results):
        raise LabError(f"expected results or the path of a file, not {type(source).__name__}.")
    if not selection or not isinstance(selection, Mapping):
        return source.select(selection) if selection else source
    # Other people's headers come in any case, and `kernel=1` should find `Kernel`.
    names = [*source.header.parameters, *source.derived]
    spellings = {name.casefold(): name for name in names} | {name: name for name in names}
    return source.select(
        {spellings.get(n, spellings.get(n.casefold(), n)): v for n, v in selection.items()}
    )
