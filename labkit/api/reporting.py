"""labkit.report."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from labkit.api.loading import Source, each_source, read_as, results_of
from labkit.errors import LabError
from labkit.experiment import Results
from labkit.files.paths import user_path
from labkit.files.writing import written_whole
from labkit.ui.report import OPENING, report_page


def report(
    results: Source | Sequence[Source],
    out: str | PathLike[str],
    *,
    metric: str | None = None,
    decimal: str | None = None,
) -> None:
    """Write one HTML page that works offline, for results or files, or a list of them.

    It replaces an earlier report at `out`, and never any other file. `decimal` is as in `load`.
    """
    path, named = user_path(out), dict[str, Results]()
    for number, source in enumerate(each_source(results), 1):
        found = results_of(read_as(source, metric, decimal), None, metric)
        name = Path(source).name if isinstance(source, str | PathLike) else found.header.experiment
        named[f"{name} ({number})" if name in named else name] = found
    if not named:
        raise LabError("a report needs at least one file or set of results.")
    with written_whole(path) as draft:
        if path.is_file():
            with path.open("rb") as file:
                if file.read(len(OPENING)) not in (b"", OPENING.encode()):
                    raise LabError(
                        f"{path} is not a report, and is left as it is. Choose another name."
                    )
        draft.write_bytes(report_page(named, metric).encode())
