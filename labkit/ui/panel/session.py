"""A panel's state, and what its controls do to it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from labkit.analysis.explanation import explain_results
from labkit.analysis.folding import FOLDS, cell_numbers
from labkit.errors import LabError, unknown
from labkit.experiment import Config, Results
from labkit.experiment.results import DERIVED
from labkit.experiment.space import config_at
from labkit.search.objective import choose_objective
from labkit.search.run import Plan, Search
from labkit.ui.heatmap import Sheet, fold_results
from labkit.ui.panel.jobs import Jobs
from labkit.ui.panel.source import Source, Steps
from labkit.ui.view import MODELLED, first_metrics, in_scope, remoteness


class Session:
    """`changed` is set whenever there is something new to show."""

    def __init__(
        self,
        sources: Sequence[Source],
        first: Source,
        axes: Sequence[str | None] = (None, None),
        metrics: Sequence[str] | None = None,
        fold: str | None = None,
    ) -> None:
        self.sources, self.source = sources, first
        self.changed, self._lock = threading.Event(), threading.RLock()
        self.jobs = Jobs(self._stepped, self._rest)
        self.follow, self.detailed = True, False
        self.error: Exception | None = None
        self.findings: list[str] = []  # what tuning or explaining came to
        self.path: pd.DataFrame | None = None
        self._axes, self._metrics = [name for name in axes if name], metrics
        self._tunings = 0
        self.view = first.first_view(None, self._axes)
        x, y = axes
        asked = {"x": x, "y": y, "metrics": metrics, "fold": fold}
        if y and not x:
            asked["x"] = self.view.y
        self.look(**{name: value for name, value in asked.items() if value is not None})
        self._visit()

    @property
    def axis_names(self) -> list[str]:
        header = self.source.results.header
        derived = DERIVED if self.source.live else self.source.results.derived
        return list(dict.fromkeys([*header.parameters, *derived]))

    @property
    def metric_names(self) -> list[str]:
        results = self.source.results
        header, limits = results.header, results.header.device.limits
        names = [*header.shown, *results.metrics, *header.missing]
        if limits and limits.compute_capability:
            names.append(MODELLED)
        return list(dict.fromkeys(names))

    def attempt(self, action: Callable[[], object]) -> None:
        """An error in a widget's callback would reach nobody, so it is kept to be shown."""
        try:
            action()
        except Exception as error:
            self._stepped(error)

    def look(self, **changes: Any) -> None:
        """Change the axes, the metrics or the fold."""
        header = self.source.results.header
        for name in filter(None, (changes.get("x"), changes.get("y"))):
            if name not in self.axis_names:
                raise unknown("axis", name, self.axis_names)
        for name in changes.get("metrics", ()):
            if name not in (known := [*header.metrics, *header.missing, MODELLED]):
                raise unknown("metric", name, known)
        if changes.get("fold", "held") not in FOLDS:
            raise unknown("fold", changes["fold"], FOLDS)
        with self._lock:
            old, new = self.view, replace(self.view, **changes)
            if new.x == new.y:  # asking for the other axis swaps them
                swapped = new.x in (old.x, old.y) and old.y
                new = replace(new, x=old.y, y=old.x) if swapped else replace(new, y="")
            self.view = new
            self._metrics = changes.get("metrics", self._metrics)
        self.changed.set()

    def switch(self, source: Source) -> None:
        self.stop()
        with self._lock:
            self.view, self.source = source.first_view(self.view, []), source
            self._metrics, self.path, self.findings, self.error = None, None, [], None
        self._visit()

    def move(self, changes: Config) -> None:
        with self._lock:
            config = self.source.moved(self.view.config, changes, self.follow)
            self.view, self.error = replace(self.view, config=config), None
        self._visit()

    def click(self, sheet: Sheet, side: int, column: int, row: int) -> None:
        """Move to the trial that a cell shows or, for an empty cell, to what could be there."""
        view, header = sheet.view, sheet.results.header
        self.detailed = True
        if (label := sheet.cells[side].rows[row, column]) >= 0:
            options = sheet.trials.loc[[label]]
        else:
            cells = cell_numbers(sheet.possible, sheet.x, sheet.y)
            options = sheet.possible[cells == row * len(sheet.x.groups) + column]
        names = [name for name in header.parameters if name in options]
        if len(options):
            closest = int(remoteness(options, view.config, header).argmin())
            self.move(config_at(options[names], closest))
        else:
            at = {sheet.x.name: sheet.x.groups[column][0], sheet.y.name: sheet.y.groups[row][0]}
            self.move({name: value for name, value in at.items() if name in header.parameters})

    def sweep(self) -> None:
        verb = "Sweeping" if self.source.live else "Replaying"
        self._start(verb, partial(self.source.sweep, self.view))

    def tune(self, metric: str, budget: int) -> None:
        source, view = self.source, self.view
        self._tunings += 1
        plan = Plan(budget=budget, seed=self._tunings - 1)

        def search() -> Steps:
            store, configurations = source.tunable(view)
            objective = choose_objective(store.results.header, metric)
            run = Search(store, configurations, objective, plan, resume=False)
            return run.planned, self._tuning(run, store.results, source)

        self._start("Tuning", search)

    def _tuning(self, search: Search, results: Results, source: Source) -> Iterator[object]:
        first = len(results)
        self.look(fold="best")  # the search leaves the slice that the sliders hold
        for trial in search:
            self.path = results.frame.iloc[first : first + search.planned]
            yield trial
        tuned = search.outcome()
        self.findings = repr(tuned).splitlines()
        if tuned.best and source is self.source:
            self.move(tuned.best)

    def explain(self) -> None:
        results, view = self.source.results, self.view

        def explaining() -> Iterator[object]:
            scope = Results(results.header, in_scope(results, view))
            names = [name for name in dict.fromkeys(view.metrics) if name in scope.metrics]
            if not names:
                raise LabError("there is nothing to explain yet. Sweep first.")
            for name in names:
                found = explain_results(scope, choose_objective(results.header, name))
                self.findings = [*self.findings, " ".join(found.sentences)]
                if name == names[0] and found.axes and set(found.axes) <= set(self.axis_names):
                    self.look(x=found.axes[0], y=found.axes[1], fold="median")
                yield name

        self._start("Explaining", lambda: (len(view.metrics), explaining()))

    def stop(self) -> None:
        if job := self.jobs.job:
            self.findings = [f"Stopped after {job.done:,} of {job.total:,}."]
        self.jobs.stop()
        self.changed.set()

    def refresh(self) -> None:
        """Take in what another process has added to a file."""
        if self.source.refresh():
            with self._lock:
                if not self.view.config:
                    self.view = self.source.first_view(None, self._axes)
            self.changed.set()

    def sheet(self) -> Sheet:
        with self._lock:
            source, view = self.source, self.view
        results = source.results
        if self._metrics is None:  # what a device cannot give is known only once it has started
            view = replace(view, metrics=first_metrics(results))
        return fold_results(results, view, *source.outline(view))

    def close(self) -> None:
        self.jobs.close()
        for source in self.sources:
            source.close()

    def _start(self, name: str, plan: Callable[[], Steps]) -> None:
        self.error, self.findings, self.path = None, [], None
        self.jobs.start(name, plan)
        self.changed.set()

    def _visit(self) -> None:
        if self.source.live:
            self.jobs.ask(partial(self.source.visit, self.view.config))
        else:
            self.source.visit(self.view.config)
        self.changed.set()

    def _stepped(self, error: Exception | None) -> None:
        self.error = error or self.error
        self.changed.set()

    def _rest(self) -> None:
        for source in self.sources:
            source.rest()
