"""All that is known of one trial."""

import html
from collections.abc import Iterator
from typing import Any

import ipywidgets
import pandas as pd

from labkit.analysis.limits import limit_of
from labkit.analysis.roofline import place_of
from labkit.experiment import Experiment, Header, Results, Trial
from labkit.experiment.parameter import spelled
from labkit.ui.figure import Figure, number, origin_of
from labkit.ui.panel.markup import code, paragraph, plain
from labkit.ui.panel.plot import Plot
from labkit.ui.roofline import roofline
from labkit.ui.timeline import timeline_figure
from labkit.ui.view import problem_parameters, remoteness
from labkit.ui.warp import warp_figure

_PLOTS = 3
_METHOD = {
    "timed_by": "timed by {}",
    "cache_state": "{} cache",
    "sm_efficiency_by": "sm_efficiency by the {}",
    "threads_per_block": "threads a block: {:,}",
    "blocks": "blocks: {:,}",
}


class Detail(ipywidgets.VBox):
    def __init__(self) -> None:
        self._numbers, self._source = ipywidgets.HTML(), ipywidgets.HTML()
        self._plots = [Plot() for _ in range(_PLOTS)]
        self._shown: Trial | None = None
        super().__init__([self._numbers, *self._plots, self._source], layout={"display": "none"})
        self.add_class("labkit-detail")

    def show(self, trial: Trial | None, results: Results, experiment: Experiment | None) -> None:
        if trial != self._shown:
            self._shown = trial
            self.layout.display = "none" if trial is None else None
            if trial:
                self._numbers.value = "".join(_words(trial, results.header, experiment))
                self._source.value = _listing(trial, results.header, experiment)
                figures = figures_of(trial, results, experiment)
                for plot in self._plots:
                    figure = next(figures, None)
                    plot.show(None if figure is None else figure.to_plotly_json())


def _backend(trial: Trial, header: Header) -> Any:
    return trial.config.get("backend", header.device.backend)


def _words(trial: Trial, header: Header, experiment: Experiment | None) -> Iterator[str]:
    yield f"<h4>{plain(spelled(trial.config))}</h4>"
    how = [words.format(trial.method[key]) for key, words in _METHOD.items() if key in trial.method]
    if "checked" in trial.method:
        how.insert(0, "checked against a reference" if trial.method["checked"] else "unchecked")
    yield paragraph(f"{trial.status}. {origin_of(header)}; {'; '.join(how)}. {trial.message}")
    cells = (
        f'<div title="{html.escape(metric.description)}">{plain(name)} '
        f"<b>{number(trial.metrics[name])} {plain(metric.unit)}</b></div>"
        for name, metric in header.metrics.items()
        if name in trial.metrics
    )
    yield f'<div class="labkit-numbers">{"".join(cells)}</div>'
    if header.convention and "gflops" in trial.metrics:
        yield paragraph(f"Counted as {header.convention}.", "faint")
    if limit := limit_of(trial, header):
        yield paragraph(f"{limit.sentence} (Modelled.)")
    if experiment and (line := experiment.launch_line(trial.config, _backend(trial, header))):
        yield code(line, "launch")


def _listing(trial: Trial, header: Header, experiment: Experiment | None) -> str:
    if experiment:
        source = experiment.listing(trial.config, _backend(trial, header))
    else:
        source = "\n".join(header.sources.values())
    return f"<h4>The kernel</h4>{code(source, 'source')}" if source else ""


def figures_of(trial: Trial, results: Results, experiment: Experiment | None) -> Iterator[Figure]:
    header = results.header
    if place_of(trial, header.device.ceilings):
        yield roofline({"this run": trial}, header).update_layout(height=320)
    if trial.timeline:
        yield timeline_figure(trial.timeline, origin_of(header))
    elif stand_in := _alike(trial, results):
        other = {n: v for n, v in stand_in.config.items() if v != trial.config[n]}
        where = f"{origin_of(header)}, for another shape of the same launch: {spelled(other)}"
        if stand_in.timeline:
            yield timeline_figure(stand_in.timeline, where)
    if experiment and (accesses := experiment.warp_accesses(trial.config)):
        yield warp_figure(*accesses)


def _alike(trial: Trial, results: Results) -> Trial | None:
    """A recording keeps few timelines. This finds one of as many blocks, of as many threads."""
    header, frame = results.header, results.frame
    sizes = {name: trial.method.get(name) for name in ("threads_per_block", "blocks")}
    if not results.timelines or None in sizes.values():
        return None
    drawn = pd.DataFrame(list(results.timelines), columns=header.parameters)
    alike = frame.reset_index().merge(drawn)
    for name, value in (sizes | {n: trial.config[n] for n in problem_parameters(header)}).items():
        alike = alike[alike[name] == value]
    if alike.empty:
        return None
    return results.trial(alike["index"].iat[remoteness(alike, trial.config, header).argmin()])
