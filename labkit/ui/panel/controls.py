"""The panel's sliders, menus and buttons."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import ipywidgets

from labkit.analysis.folding import FOLDS
from labkit.experiment import Value
from labkit.ui.panel.session import Session
from labkit.ui.view import MODELLED, View, followers

_FOLD_WORDS = ("held at the sliders", "best of them", "median of them")
_MOST_STOPS = 2000
_LABEL = {"description_width": "initial"}


def _row(*children: Any) -> Any:
    return ipywidgets.Box(children, layout={"flex_flow": "row wrap", "align_items": "center"})


class Controls:
    """They tell the session what the user does. `mirror` shows what the session then holds."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._mirroring = threading.local()
        self._sliders: dict[str, Any] = {}
        self._touched: str | None = None
        self._sliding: object = None
        self._useful: set[str] = set()
        self.source = self._menu("Source", "44em", lambda source: session.switch(source))
        self.x = self._menu("x", "12em", lambda name: session.look(x=name))
        self.y = self._menu("y", "9em", lambda name: session.look(y=name))
        self.fold = self._menu("The rest", "15em", lambda how: session.look(fold=how))
        self.metrics = [self._menu(side, "11.5em", self._measure) for side in ("Left", "Right")]
        self.follow = ipywidgets.Checkbox(
            True, description="The grid follows the block", indent=False, layout={"width": "auto"}
        )
        self._watch(self.follow, self._follow)
        self.objective = self._menu("for", "12em", lambda _: None)
        self.budget = ipywidgets.BoundedIntText(
            40, min=1, max=10**6, description="runs", style=_LABEL, layout={"width": "9em"}
        )
        self.sweep = self._button("Sweep", "Fill in the heatmaps", session.sweep, "primary")
        self.stop = self._button("Stop", "Keep what has been measured", session.stop)
        self.explain = self._button("Explain", "Find the pattern", session.explain)
        self.tune = self._button(
            "Tune",
            "Search for the best configuration",
            lambda: session.tune(self.objective.value, self.budget.value),
        )
        self._slider_box = ipywidgets.GridBox(
            layout={"grid_template_columns": "repeat(auto-fill, minmax(20em, 1fr))"}
        )
        self.above = [_row(self.source, self.follow), self._slider_box]
        self.below = [
            _row(self.x, self.y, self.fold, *self.metrics),
            _row(self.sweep, self.stop, self.explain, self.tune, self.objective, self.budget),
        ]

    def _menu(self, description: str, width: str, act: Callable[[Any], None]) -> Any:
        layout = {"width": width, "max_width": "100%", "margin": "2px 10px 2px 2px"}
        menu = ipywidgets.Dropdown(description=description, style=_LABEL, layout=layout)
        self._watch(menu, act)
        return menu

    def _button(self, name: str, tip: str, act: Callable[[], None], style: str = "") -> Any:
        button = ipywidgets.Button(
            description=name, tooltip=tip, button_style=style, layout={"width": "6.5em"}
        )
        button.on_click(lambda _: self._session.attempt(act))
        return button

    def _watch(self, widget: Any, act: Callable[[Any], None]) -> None:
        def changed(change: Any) -> None:
            if not getattr(self._mirroring, "on", False):
                self._session.attempt(lambda: act(change["new"]))

        widget.observe(changed, "value")

    def _measure(self, _: str) -> None:
        self._session.look(metrics=list(dict.fromkeys(m.value for m in self.metrics if m.value)))

    def _follow(self, follow: bool) -> None:
        self._session.follow = follow
        self._session.move({})

    def _slide(self, name: str, value: Value) -> None:
        self._touched = name
        self._session.move({name: value})

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        self._mirroring.on = True
        try:
            yield
        finally:
            self._mirroring.on = False

    def mirror(self, view: View) -> None:
        session = self._session
        source, axes = session.source, session.axis_names
        metrics = list(dict.fromkeys([*session.metric_names, *view.metrics]))
        header, none = source.results.header, [("none", "")]
        goals = [m for m in metrics if m != MODELLED and m not in header.missing]
        goals = [m for m in goals if m in header.metrics and header.metrics[m].direction]
        goal = next((m for m in (self.objective.value, "time", *goals) if m in goals), None)
        with self._quietly():
            _set(self.source, [(each.label, each) for each in session.sources], source)
            _set(self.x, _named(axes), view.x or None)
            _set(self.y, _named(axes) + none, view.y)
            _set(self.fold, list(zip(_FOLD_WORDS, FOLDS, strict=True)), view.fold)
            for menu, name in zip(self.metrics, [*view.metrics, "", ""], strict=False):
                _set(menu, _named(metrics) + none * (menu is self.metrics[1] or not name), name)
            _set(self.objective, _named(goals), goal)
            self._mirror_sliders(view, source.stops(view) if view.config else {})
        self.follow.layout.display = None if source.live and followers(header) else "none"
        self.stop.disabled = not session.jobs.busy
        for button in (self.sweep, self.explain, self.tune):
            button.disabled = session.jobs.job is not None

    def _mirror_sliders(self, view: View, stops: Mapping[str, list[Value]]) -> None:
        header, shown = self._session.source.results.header, []
        about, grid = header.space, sorted(followers(header))
        if self._session.source is not self._sliding:
            self._sliding, self._useful = self._session.source, set()
        for name in sorted(stops, key=lambda name: grid.index(name) if name in grid else -1):
            values = stops[name]
            if name not in self._sliders:
                slider = self._sliders[name] = ipywidgets.SelectionSlider(
                    options=values[:1], description=name, layout={"width": "auto"}
                )
                slider.style.description_width = "6.5em"
                self._watch(slider, lambda value, name=name: self._slide(name, value))  # type: ignore[misc]
            slider, value = self._sliders[name], view.config[name]
            slider.tooltip = about.get(name, {}).get("description") or name
            step = len(values) // _MOST_STOPS + 1
            options = [(str(v), v) for i, v in enumerate(values) if i % step == 0 or v == value]
            # A view that is already out of date must not pull a slider from under the hand.
            if view.config is self._session.view.config or name != self._touched:
                _set(slider, options, value)
            # One that has had a choice stays, or the others would jump about under the hand.
            self._useful |= {name} if values[1:] else set()
            slider.disabled = not values[1:]
            shown += [slider] * (name in self._useful)
        self._slider_box.children = shown


def _named(names: Sequence[str]) -> list[tuple[str, Any]]:
    return [(name, name) for name in names]


def _set(widget: Any, options: Sequence[tuple[str, Any]], value: Any) -> None:
    with widget.hold_sync():
        if list(widget.options) != list(options):
            widget.options = options
        widget.value = value
