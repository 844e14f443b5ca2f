"""A panel's source that holds finished trials: a recording, a published table or a file."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from labkit.analysis.folding import in_order
from labkit.errors import LabError
from labkit.experiment import (
    Config,
    Experiment,
    Header,
    Replay,
    Results,
    Selection,
    TrialStore,
    Value,
)
from labkit.experiment.parameter import several
from labkit.experiment.results_file import Reader
from labkit.experiment.space import config_at
from labkit.ui.panel.source import Source, Steps
from labkit.ui.view import (
    View,
    first_axes,
    first_metrics,
    followers,
    having,
    in_scope,
    problem_parameters,
    remoteness,
    varying,
)

_REPLAY_STEPS, _REPLAY_S = 40, 6


class Stored(Source):
    """A sweep replays: it hides the trials in the picture, and brings them back bit by bit."""

    def __init__(
        self,
        label: str,
        read: Callable[[], Results | Reader],
        selection: Selection,
        experiment: Experiment | None,
        usual: Config | None = None,
    ) -> None:
        self.label, self._read, self._selection = label, read, selection
        self._current, self._usual = experiment, usual or {}
        self._origin: Results | Reader | None = None
        self._hidden = pd.Index([], int)
        self._stops: tuple[object, Mapping[str, list[Value]]] = None, {}  # and their scope

    def _everything(self) -> Results:
        if self._origin is None:
            self._origin = self._read()
        return self._origin.results if isinstance(self._origin, Reader) else self._origin

    def check(self) -> None:
        """Raise unless some trial has the parameters asked for."""
        if len(results := self._everything()):
            results.select(self._selection)

    def _load(self) -> None:
        whole = self._everything()
        self._seen = len(whole)
        for name, given in self._selection.items():
            if len(several(given)) > 1:
                with suppress(LabError):  # it was meant for another source
                    whole = whole.select({name: given})
        self._whole, header = whole, whole.header
        same = self._current and self._current.has_kernel(header.kernel_hash, header.sources)
        self.experiment = self._current if same else None
        if self._current and header.kernel_hash and not same:
            self.caveat = "The kernel has changed since this was recorded."
        self._show()

    def _show(self) -> None:
        shown = self._whole
        if len(self._hidden):
            shown = Results(shown.header, shown.frame.drop(self._hidden))
            shown.timelines = self._whole.timelines
        self.results = shown

    def first_view(self, earlier: View | None, axes: list[str]) -> View:
        self._load()
        frame, header = self._whole.frame, self._whole.header
        pinned = {}
        for name, given in self._selection.items():
            with suppress(LabError):
                if len(several(given)) == 1:
                    pinned[name] = self._whole.select({name: given}).frame[name].tolist()[0]
        config: Config = {}
        if len(frame):
            near = {**(earlier.config if earlier else {}), **pinned}
            gaps = remoteness(frame, near, header)
            config = _typical(frame[gaps == gaps.min()], header, self._usual)
        scope = having(frame, {n: config[n] for n in problem_parameters(header) if n in config})
        wide = len(varying(scope, header.axes or ())) < 2
        x, y = first_axes(frame if wide else scope, header, axes)
        # Only a sweep of our own is dense enough to slice.
        fold = "held" if problem_parameters(header) and len(frame) > len(config) ** 2 else "best"
        return View(config, x, y, first_metrics(self._whole), fold, tuple(pinned))

    def stops(self, view: View) -> Mapping[str, list[Value]]:
        scope, header = in_scope(self._whole, view), self._whole.header
        if self._stops[0] is not scope:
            broad = [*problem_parameters(header), *view.pinned]
            columns = {
                n: (self._whole.frame if n in broad else scope)[n] for n in header.parameters
            }
            stops = {n: in_order(c.unique().tolist(), n, header) for n, c in columns.items()}
            self._stops = scope, stops
        return self._stops[1]

    def moved(self, config: Config, changes: Config, follow: bool) -> dict[str, Any]:
        header = self._whole.header
        options = having(self._whole.frame[list(header.parameters)], changes)
        if options.empty:
            return dict(config)
        return config_at(options, int(remoteness(options, config, header).argmin()))

    def outline(self, view: View) -> tuple[pd.DataFrame, pd.DataFrame]:
        if self._hidden.empty:
            return pd.DataFrame(), pd.DataFrame()
        hidden = having(self._whole.frame.loc[self._hidden], view.scope(self._whole.header))
        return hidden, having(hidden, view.held(self._whole.header))

    def sweep(self, view: View) -> Steps:
        rows = having(self._whole.frame, view.held(self._whole.header)).index
        rows = rows.intersection(self._hidden) if rows.isin(self._hidden).any() else rows
        self._hidden = self._hidden.union(rows)
        self._show()

        def replay() -> Iterator[object]:
            for some in np.array_split(np.random.default_rng(0).permutation(rows), _REPLAY_STEPS):
                time.sleep(_REPLAY_S / _REPLAY_STEPS)
                self._hidden = self._hidden.difference(some)
                self._show()
                yield from some

        return len(rows), replay()

    def tunable(self, view: View) -> tuple[TrialStore, pd.DataFrame]:
        header = self._whole.header
        replay = Replay(Results(header, in_scope(self._whole, view)))
        return TrialStore(replay), replay.configurations()

    def visit(self, config: Config) -> None:
        if len(self._hidden):
            self._hidden = self._hidden.difference(having(self._whole.frame, config).index)
            self._show()

    def refresh(self) -> bool:
        if isinstance(self._origin, Reader):
            self._origin.read_more()
        if grown := len(self._everything()) > self._seen:
            self._load()
        return grown


def _typical(frame: pd.DataFrame, header: Header, usual: Config) -> Config:
    """A trial that worked, with the usual values if it can, from the slice with most to show."""
    for name, value in {"status": "ok", **usual}.items():
        alike = having(frame, {name: value})
        if len(alike) and varying(alike, header.axes or ()) == varying(frame, header.axes or ()):
            frame = alike
    axes, grid = first_axes(frame, header), followers(header)
    for name in varying(frame, header.parameters):
        if name not in (*axes, *grid[-1:]):
            column = frame[name]
            frame = frame[column == (column.min() if name in grid else column.mode().iat[0])]
    fastest = int(frame["time"].fillna(np.inf).argmin()) if "time" in frame else 0
    return config_at(frame[list(header.parameters)], fastest)
