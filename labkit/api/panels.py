"""labkit.panel and labkit.recorded."""

import weakref
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path

from labkit.api.loading import results_of
from labkit.devices import list_devices
from labkit.errors import LabError, unknown
from labkit.experiment import Experiment, LiveRunner, Results, Selection, Settings
from labkit.experiment.parameter import check_names
from labkit.experiment.recording import shipped, shipped_for
from labkit.experiment.registry import find_experiment
from labkit.experiment.results_file import Reader, read_results
from labkit.files.paths import user_path
from labkit.ui.panel.live import Live
from labkit.ui.panel.session import Session
from labkit.ui.panel.source import Source
from labkit.ui.panel.stored import Stored
from labkit.ui.panel.widgets import Panel

# Running a cell again must not find its file locked by the panel that the cell made before.
_WRITERS: weakref.WeakValueDictionary[Path, Panel] = weakref.WeakValueDictionary()


def recorded(name: str) -> Results:
    """A recorded run or a published table that ships with labkit, by its name."""
    if name not in (paths := shipped()):
        raise unknown("recording", name, paths)
    return read_results(paths[name])


def panel(
    what: str | PathLike[str] | Experiment | Results,
    parameters: Selection | None = None,
    *,
    source: str | None = None,
    x: str | None = None,
    y: str | None = None,
    metrics: Sequence[str] | str | None = None,
    fold: str | None = None,
    device: str | None = None,
    out: str | PathLike[str] | None = None,
    cold: bool = False,
    counters: bool = False,
) -> Panel:
    """Sliders and heatmaps for an experiment, some results, or a file of them.

    In `parameters`, one value sets a slider and holds it, and a list gives the slider its stops.
    `source` is "live", "recorded", "published" or a recording's name. By default it is live on an
    NVIDIA GPU, and otherwise a recording, if one has the parameters asked for. `metrics` is one or
    two names. `fold` is what becomes of the parameters off the axes: "held", "best" or "median".
    `device`, `out`, `cold` and `counters` are as for `sweep`, and make the source live.
    """
    selection = {} if parameters is None else parameters
    metrics = [metrics] if isinstance(metrics, str) else metrics
    if metrics is not None and len(metrics) not in (1, 2):
        raise LabError(f"a panel shows one metric or two, not {len(metrics)}.")
    path = None if out is None else user_path(out).resolve()
    if isinstance(what, Experiment) or (isinstance(what, str) and not _is_file(what)):
        source = source or ("live" if device or out or cold or counters else None)
        settings = Settings(cold=cold, counters=counters)
        sources, first = _sources(find_experiment(what), selection, source, device, settings, path)
    elif source or device or out or cold or counters:
        raise LabError("source, device, out, cold and counters are for an experiment, not results.")
    else:
        sources = [first := _finished(what, selection)]
    if path and (earlier := _WRITERS.get(path)):
        earlier.close()
    made = Panel(Session(sources, first, (x, y), metrics, fold))
    if path:
        _WRITERS[path] = made
    return made


def _is_file(name: str) -> bool:
    return bool(Path(name).suffix) or user_path(name).is_file()


def _finished(what: str | PathLike[str] | Results, selection: Selection) -> Source:
    origin: Results | Reader
    if isinstance(what, str | PathLike) and Path(what).suffix == ".jsonl":
        origin = Reader(user_path(what))  # it may still be growing
        results = origin.results
    else:
        origin = results = results_of(what)
    experiment = None
    with suppress(LabError):
        experiment = find_experiment(results.header.experiment)
    label = Path(what).name if isinstance(what, str | PathLike) else results.header.experiment
    source = Stored(f"{label}: {results.header.provenance}", lambda: origin, selection, experiment)
    source.check()
    return source


def _sources(
    experiment: Experiment,
    selection: Selection,
    wanted: str | None,
    device: str | None,
    settings: Settings,
    out: Path | None,
) -> tuple[list[Source], Source]:
    """All that the panel can switch between, and the one to begin with."""
    headers = shipped_for(experiment.name)
    runners, absence = [], None
    try:
        runners.append(LiveRunner(experiment, device, settings))
        check_names(selection, runners[0].space.names)
    except LabError as error:
        if runners or wanted == "live" or not headers:
            raise
        absence = error
    runners += [
        LiveRunner(experiment, info, settings)
        for info in list_devices()
        if runners and info != runners[0].device
        if info.backend in experiment.backends and not info.problem
    ]
    live = [Live(runner, selection, None if i else out) for i, runner in enumerate(runners)]
    usual = live[0].usual if live and headers else None
    stored = {
        name: Stored(
            f"{header.origin.capitalize()}: {header.title} ({header.device.name})",
            partial(recorded, name),
            selection,
            experiment,
            usual,
        )
        for name, header in sorted(headers.items(), key=lambda item: item[1].origin != "recorded")
    }
    sources: list[Source] = [*live, *stored.values()]
    if wanted == "live" or (wanted is None and runners and runners[0].device.nvidia):
        return sources, live[0]
    kinds = {"live", *(header.origin for header in headers.values())}
    if wanted not in (None, *kinds, *stored):
        raise unknown("source", wanted, [*sorted(kinds), *stored])
    for name in stored:
        if (wanted or "recorded") in (name, headers[name].origin):
            try:
                stored[name].check()
                return sources, stored[name]
            except LabError as error:
                absence = error
    if absence and (wanted or not live):
        raise absence
    return sources, live[0]
