"""The panel as a notebook shows it."""

import json
import threading
import time
import traceback
from typing import Any, Self

import ipywidgets
from IPython.display import display

from labkit.analysis.limits import efficiency_warning
from labkit.errors import LabError
from labkit.experiment import Results, Trial
from labkit.ui.figure import FIGURE_MIME, number
from labkit.ui.heatmap import Sheet, drawing
from labkit.ui.panel.controls import Controls
from labkit.ui.panel.detail import Detail
from labkit.ui.panel.markup import STYLE, paragraph
from labkit.ui.panel.plot import Plot
from labkit.ui.panel.session import Session
from labkit.ui.view import in_scope

_FRAME_S, _POLL_S = 0.2, 1
_SETTLE_S = 0.15  # of stillness, before the slower parts are drawn


class Panel:
    """Sliders and heatmaps. Make it the last line of a cell, or pass it to `display`."""

    def __init__(self, session: Session) -> None:
        self._session, self._closed = session, False
        self._controls, self._detail = Controls(session), Detail()
        self._plot = Plot(
            lambda *at: session.attempt(lambda: session.click(self._sheet, *at)),
            lambda png: self._keep({"image/png": png}),
        )
        self._blank = ipywidgets.Box()
        self._point, self._notes = ipywidgets.HTML(), ipywidgets.HTML()
        self._bar = ipywidgets.FloatProgress(max=1, layout={"width": "12em"})
        self._left = ipywidgets.HTML()
        self._progress = ipywidgets.HBox([self._bar, self._left])
        parts = [*self._controls.above, self._point, self._plot, *self._controls.below]
        style = ipywidgets.HTML(STYLE, layout={"display": "none"})
        self._box = ipywidgets.VBox([style, *parts, self._progress, self._notes, self._detail])
        self._box.add_class("labkit-panel")
        self._warning = ""
        self._judged: object = None  # the trials that the warning is about
        self._output: Any = None
        self._painting = threading.RLock()
        self._paint()
        threading.Thread(target=self._keep_painting, name="labkit panel", daemon=True).start()

    @property
    def results(self) -> Results:
        """The trials of the source that is shown."""
        return self._session.source.results

    def sweep(self) -> Self:
        """Press Sweep. It returns at once; `wait` waits."""
        self._session.sweep()
        return self

    def wait(self) -> Self:
        """Block until the panel has nothing left to measure. What went wrong is raised."""
        try:
            self._session.jobs.wait()
        except KeyboardInterrupt:
            self._session.stop()
            raise
        self._paint()
        self._paint_slowly()
        self._keep({FIGURE_MIME: json.loads(self._plot.figure)})
        if self._session.error:
            raise self._session.error
        return self

    def close(self) -> None:
        """Stop measuring, let go of the device and the file, and remove the panel."""
        with self._painting:
            self._closed = True
        self._session.close()
        self._session.changed.set()
        _close(self._box)

    def _ipython_display_(self) -> None:
        display(self._box)
        self._output = display(self._blank, display_id=True)
        self._keep({FIGURE_MIME: json.loads(self._plot.figure)})

    def _keep(self, still: dict[str, Any]) -> None:
        """Put it in the notebook for readers with no kernel. With one, a blank widget hides it."""
        if self._output:
            self._output.update(self._blank._repr_mimebundle_() | still, raw=True)

    def _keep_painting(self) -> None:
        session = self._session
        while not self._closed:
            if not session.changed.wait(_POLL_S):
                session.attempt(session.refresh)
                continue
            session.changed.clear()
            start = time.monotonic()
            try:
                self._paint()
                if session.jobs.job:
                    self._paint_slowly()
                    # Drawing must leave the sweep most of the interpreter's time.
                    time.sleep(max(_FRAME_S, 2 * (time.monotonic() - start)))
                elif not session.changed.wait(_SETTLE_S):
                    self._paint_slowly()
            except Exception as error:
                session.error = error
                self._notes.value = _error(error)

    def _paint(self) -> None:
        with self._painting:
            if self._closed:
                return
            session = self._session
            self._sheet = sheet = session.sheet()
            self._plot.show(drawing(sheet, session.path))
            self._trial = sheet.results.trial(sheet.here.index[0]) if len(sheet.here) else None
            self._point.value = self._about_point(sheet, self._trial)
            self._controls.mirror(sheet.view)
            self._paint_progress()
            self._paint_notes()

    def _paint_slowly(self) -> None:
        with self._painting:
            if self._closed:
                return
            session, sheet = self._session, self._sheet
            trial = self._trial if session.detailed else None
            self._detail.show(trial, sheet.results, session.source.experiment)
            if not session.jobs.job:
                scope = in_scope(sheet.results, sheet.view)
                if scope is not self._judged:
                    self._judged = scope
                    self._warning = efficiency_warning(Results(sheet.results.header, scope)) or ""
                self._paint_notes()

    def _about_point(self, sheet: Sheet, trial: Trial | None) -> str:
        source, config = self._session.source, sheet.view.config
        if breach := source.violation(config):
            return paragraph(f"This cannot run: {breach}.", "broken")
        if trial is None:
            idle = "Not measured." if config else "There are no trials yet."
            return paragraph("Measuring…" if self._session.jobs.busy else idle, "faint")
        if trial.status != "ok":
            return paragraph(f"{trial.status}: {trial.message}", "broken")
        metrics = sheet.results.header.metrics
        figures = [
            f"{name} {number(trial.metrics[name])} {metrics[name].unit}".removesuffix(f" {name}")
            for name in dict.fromkeys(["time", *sheet.view.metrics])
            if name in trial.metrics
        ]
        hint = "" if self._session.detailed else " Click a cell for its detail."
        return paragraph(f"At the sliders: {', '.join(figures) or trial.message or 'ok'}.{hint}")

    def _paint_progress(self) -> None:
        job = self._session.jobs.job
        self._progress.layout.display = None if job else "none"
        if job:
            self._bar.value = job.done / max(job.total, 1)
            left = "" if job.seconds_left is None else f", {_duration(job.seconds_left)} left"
            count = f": {min(job.done, job.total):,} of {job.total:,}" if job.total else "…"
            self._left.value = paragraph(f"{job.name}{count}{left}")

    def _paint_notes(self) -> None:
        session, header = self._session, self._sheet.results.header
        missing = [f"{name} is missing: {why}" for name, why in header.missing.items()]
        self._notes.value = "".join(
            [
                _error(session.error) if session.error else "",
                paragraph(session.source.caveat, "broken"),
                *map(paragraph, session.findings),
                *(paragraph(words, "faint") for words in [*missing, self._warning]),
            ]
        )


def _error(error: Exception) -> str:
    expected = isinstance(error, LabError)
    words = str(error) if expected else "".join(traceback.format_exception(error))
    return paragraph(f"Error: {words}", "broken labkit-error")


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _close(widget: Any) -> None:
    for child in getattr(widget, "children", ()):
        _close(child)
    widget.close()
