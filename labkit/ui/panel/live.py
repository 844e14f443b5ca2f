"""A panel's source that measures on a device."""

import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labkit.analysis.folding import Axis, cell_numbers, in_order
from labkit.errors import LabError
from labkit.experiment import Config, LiveRunner, Parameter, Results, Selection, TrialStore, Value
from labkit.experiment.header import measured_header
from labkit.experiment.results import with_launch_sizes
from labkit.experiment.space import config_at, nearest
from labkit.experiment.sweep import Sweep
from labkit.experiment.table import argument_names
from labkit.ui.panel.source import Source, Steps
from labkit.ui.view import View, first_axes, first_metrics, followers, problem_parameters

_MOST_OFFERED = 64
Chosen = tuple[tuple[str, tuple[Value, ...]], ...]


class Live(Source):
    """The worker starts with the first measurement, so that making a panel takes no time."""

    live = True

    def __init__(self, runner: LiveRunner, selection: Selection, out: Path | None = None) -> None:
        self.label = f"Live: {runner.device.name} ({runner.device.id})"
        self.experiment = runner.experiment
        self._runner, self._space, self._selection, self._out = runner, runner.space, selection, out
        self._leading = runner.space.without_followers()
        self._opened: TrialStore | None = None
        self._listed = lru_cache(maxsize=16)(self._list)
        self._header = measured_header(
            runner.experiment, runner.space, runner.device, None, runner.settings, {}
        )
        self.results = Results(self._header)
        self._drawn: set[tuple[Any, ...]] = set()

    @property
    def _store(self) -> TrialStore:
        if self._opened is None:
            self._opened = TrialStore(self._runner, self._out)
            self.results = self._opened.results
        return self._opened

    @property
    def usual(self) -> Config:
        """The problem that a sweep takes unless told otherwise, on whichever back end."""
        options = self._table({}, whole=False)
        names = [n for n in problem_parameters(self._header) if n != "backend" and n in options]
        return config_at(options[names], 0) if len(options) and names else {}

    def first_view(self, earlier: View | None, axes: list[str]) -> View:
        chosen = self._space.parse(self._selection)
        self._lists = {name: values for name, values in chosen.items() if values[1:]}
        pinned = {name: values[0] for name, values in chosen.items() if not values[1:]}
        options = self._leading.configurations(self._among(chosen, self._leading.names))
        x, y = first_axes(with_launch_sizes(options, self._space.names), self._header, axes)
        middle = options
        if x in options:
            middle = options[options[x] == (sides := options[x].unique())[len(sides) // 2]]
        whole = self._space.configurations(chosen | config_at(middle, 0))
        metrics = first_metrics(self.results)
        return View(config_at(whole, 0), x, y, metrics, "held", tuple(pinned))

    def stops(self, view: View) -> Mapping[str, list[Value]]:
        outline, config = self.outline(view)[0], view.config
        leaders = {name: [config[name]] for name in self._leading.names}
        grids = self._table(leaders, whole=True) if followers(self._header) else outline
        stops = {}
        for parameter in self._space.parameters:
            name, frame = parameter.name, grids if parameter.follows else outline
            found = frame[name].unique().tolist() if name in frame else []
            values = {*self._offered(parameter), *found, config[name]}
            stops[name] = in_order(values, name, self._header)
        return stops

    def _offered(self, parameter: Parameter) -> Sequence[Value]:
        short = parameter.allowed if len(parameter.allowed) <= _MOST_OFFERED else ()
        return self._lists.get(parameter.name) or parameter.stops or short

    def moved(self, config: Config, changes: Config, follow: bool) -> dict[str, Any]:
        config = {**config, **changes}
        for name in problem_parameters(self._header):
            swept = self._space[name].swept
            if callable(swept) and name not in changes:
                leaders = argument_names(swept)
                if changes.keys() & leaders and config.keys() >= set(leaders):
                    config[name] = next(iter(swept(*(config[leader] for leader in leaders))))
        if not follow or not self._space.violation(config):
            return config
        # A set-up that is moved takes the launch along; a block that is moved takes only the grid.
        if changes.keys() <= set(problem_parameters(self._header)):
            problem = {name: [config[name]] for name in problem_parameters(self._header)}
            options = self._table(self._lists | problem, whole=False)[self._leading.names]
            if len(options):
                config |= nearest(options, self._among(config, self._leading.names))
        kept = changes.keys() & followers(self._header)
        return self._space.followed(config, next(iter(kept), None))

    def violation(self, config: Config) -> str | None:
        return self._space.violation(config)

    def outline(self, view: View) -> tuple[pd.DataFrame, pd.DataFrame]:
        held = view.held(self._header)
        if whole := bool({view.x, view.y} & set(followers(self._header))):
            return (self._spanning(view, held, whole),) * 2
        return self._spanning(view, view.scope(self._header)), self._spanning(view, held)

    def _spanning(self, view: View, held: Config, whole: bool = False) -> pd.DataFrame:
        """An axis that a sweep would leave at one value runs over its slider's stops."""
        chosen = self._lists | {name: [value] for name, value in held.items()}
        broad = [name for name in problem_parameters(self._header) if name in (view.x, view.y)]
        ranges = [
            dict.fromkeys([*self._offered(self._space[name]), view.config[name]]) for name in broad
        ]
        # One at a time, since a size that does not fit would spoil the whole list.
        tables = [
            self._table(chosen | {n: [v] for n, v in zip(broad, values, strict=True)}, whole)
            for values in itertools.product(*ranges)
        ]
        return pd.concat([t for t in tables if len(t)] or tables[:1], ignore_index=True)

    def _table(self, chosen: Mapping[str, Sequence[Value]], whole: bool) -> pd.DataFrame:
        return self._listed(tuple((name, tuple(chosen[name])) for name in sorted(chosen)), whole)

    def _list(self, chosen: Chosen, whole: bool) -> pd.DataFrame:
        space = self._space if whole else self._leading
        frame = pd.DataFrame(columns=space.names)
        with suppress(LabError):  # the panel shows the broken rule beside the sliders
            frame = space.configurations(self._among(dict(chosen), space.names))
        return with_launch_sizes(frame, self._space.names)

    @staticmethod
    def _among(values: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if name in names}

    def sweep(self, view: View) -> Steps:
        held = view.held(self._header)
        if view.fold == "held":
            planned = self._one_for_each_cell(view, self.outline(view)[1])
        else:
            planned = self._spanning(view, held, whole=True)
        if planned.empty:
            raise LabError(f"nothing here can be swept: {self.violation(view.config)}.")
        sweep = Sweep(self._store, planned[self._space.names])
        return sweep.waiting, iter(sweep)

    def _one_for_each_cell(self, view: View, possible: pd.DataFrame) -> pd.DataFrame:
        x, y = (Axis.over(name, [possible]) for name in (view.x, view.y))
        # An axis that only a trial can tell, such as blocks, leaves each row a cell of its own.
        cells = cell_numbers(possible, x, y)
        cells = np.where(cells >= 0, cells, -1 - np.arange(len(cells)))
        names = [name for name in self._space.names if name in possible]
        here = self._among(view.config, names)
        configs = [
            self._space.followed({**view.config, **nearest(rows[names], here)})
            for _, rows in possible.groupby(cells)
        ]
        return pd.DataFrame(configs, columns=self._space.names)

    def tunable(self, view: View) -> tuple[TrialStore, pd.DataFrame]:
        problem = {name: view.config[name] for name in problem_parameters(self._header)}
        held = problem | dict(view.scope(self._header))
        return self._store, self._runner.configurations(self._lists | held)

    def visit(self, config: Config) -> None:
        store = self._store
        key = self.results.key(config)
        undrawn = key not in self.results.timelines and key not in self._drawn
        if not self.violation(config) and (
            config not in store or (undrawn and self._runner.device.nvidia)
        ):
            store.measure(config, "panel", timeline=True)
            self._drawn.add(key)

    def rest(self) -> None:
        self._runner.interrupt()

    def close(self) -> None:
        self.rest()
        if self._opened:
            self._opened.close()
