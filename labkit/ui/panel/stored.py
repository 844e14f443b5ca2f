"""A panel's source that holds finished trials: a recording, a published table or a file."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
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
from labkit.experiment.space import config_at
from labkit.ui.panel.source import Progress, Source
from labkit.ui.viewpoint import (
    Viewpoint,
    first_axes,
    first_metrics,
    followers,
    having,
    problem_parameters,
    remoteness,
    varying,
)

_REPLAY_STEPS, _REPLAY_S = 30, 6


class Stored(Source):
    """`read` gives the trials as they are now. It is not called until they are needed."""

    def __init__(
        self,
        label: str,
        arguments: Mapping[str, Any],
        read: Callable[[], Results],
        selection: Selection,
        experiment: Experiment | None,
        usual: Config | None = None,
    ) -> None:
        self.label, self.arguments, self.selection = label, arguments, selection
        self._read, self._current, self._usual = read, experiment, usual or {}
        self._seen: tuple[Results, int] | None = None
        self._trouble = ""

    @property
    def results(self) -> Results:
        if self._seen is None:
            self._take(self._read())
        return self._results

    @property
    def experiment(self) -> Experiment | None:
        return self._current if self._same_kernel else None

    @property
    def caveat(self) -> str:
        changed = self._current and self.results.header.kernel_hash and not self._same_kernel
        return self._trouble or "The kernel has changed since this was recorded." * bool(changed)

    def check(self) -> None:
        """Raise unless some trial has the parameters asked for."""
        if len(results := self._read()):
            results.select(self.selection)

    def refresh(self) -> bool:
        try:
            whole, self._trouble = self._read(), ""
        except LabError as error:  # it may be half copied
            self._trouble = f"These are the trials last read. Now {error}"
            return False
        if grown := self._seen != (whole, len(whole)):
            self._take(whole)
        return grown

    def _take(self, whole: Results) -> None:
        self._seen, header = (whole, len(whole)), whole.header
        chosen = whole.select({})
        for name, given in self.selection.items():
            if len(several(given)) > 1:
                with suppress(LabError):  # it was meant for another source
                    chosen = chosen.select({name: given})
        self._results, self._stops = chosen, lru_cache(16)(self._stops_of)
        current = self._current
        self._same_kernel = current and current.has_kernel(header.kernel_hash, header.sources)

    def first_viewpoint(self, near: Config, axes: Sequence[str]) -> Viewpoint:
        frame, header = self.results.frame, self.results.header
        kept: Config = {}
        for name, given in self.selection.items():
            with suppress(LabError):
                if len(several(given)) == 1:
                    kept = {**kept, **self.parsed({name: given})}
        config: Config = {}
        if len(frame):
            gaps = remoteness(frame, {**near, **kept}, header)
            config = _typical(frame[gaps == gaps.min()], header, self._usual)
        scope = having(frame, self._problem(config))
        wide = len(varying(scope, header.axes or ())) < 2
        x, y = first_axes(frame if wide else scope, header, axes)
        # Only a sweep of our own is dense enough to slice.
        fold = "held" if problem_parameters(header) and len(frame) > len(config) ** 2 else "best"
        return Viewpoint(config, x, y, first_metrics(self.results), fold, tuple(kept))

    def parsed(self, given: Config) -> Config:
        return config_at(self.results.select(given).frame[list(given)], 0)

    def _problem(self, config: Config) -> Config:
        return {n: config[n] for n in problem_parameters(self.results.header) if n in config}

    def stops(self, config: Config) -> Mapping[str, list[Value]]:
        problem = self._problem(config)
        return self._stops(tuple(problem.items()))

    def _stops_of(self, problem: tuple[tuple[str, Value], ...]) -> Mapping[str, list[Value]]:
        """Every problem, and every launch that this problem has."""
        frame, header, fixed = self.results.frame, self.results.header, dict(problem)
        launches = having(frame, fixed)
        return {
            n: in_order((frame if n in fixed else launches)[n].unique().tolist(), n, header)
            for n in varying(frame, header.parameters)
        }

    def moved(self, viewpoint: Viewpoint, changes: Config, follow: bool) -> Config:
        """To the nearest trial."""
        header, config = self.results.header, viewpoint.config
        options = having(self.results.frame[list(header.parameters)], changes)
        if options.empty:
            return config
        return config_at(options, int(remoteness(options, config, header).argmin()))

    def sweep(self, viewpoint: Viewpoint) -> Iterator[Progress]:
        """A replay, which shows the picture's trials bit by bit."""
        rows = having(self.results.frame, viewpoint.held(self.results.header)).index
        order = np.random.default_rng(0).permutation(rows)
        for done in np.linspace(0, len(rows), _REPLAY_STEPS, endpoint=False).astype(int).tolist():
            yield Progress(done, len(rows), hidden=order[done:])
            time.sleep(_REPLAY_S / _REPLAY_STEPS)

    def searchable(self, viewpoint: Viewpoint) -> tuple[TrialStore, pd.DataFrame]:
        frame, header = self.results.frame, self.results.header
        replay = Replay(Results(header, having(frame, viewpoint.problem(header))))
        return TrialStore(replay), replay.configurations()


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
