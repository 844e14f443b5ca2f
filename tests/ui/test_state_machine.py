"""Whatever is done to a panel's state, and in whatever order, its view is true."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import labkit
from labkit.experiment import Results
from labkit.ui.panel import stored as stored_module
from labkit.ui.panel.state import State
from tests.ui.toys import Noisy, laid_out, live, stored, toy

PICK = st.integers(0, 99)


def recording():
    """Every third launch of `Blocks`, and then some of them again."""
    runner = Noisy()
    every = runner.configurations({"size": [16, 48]}).to_dict("records")
    configs = [*every[::3], *every[::2]]
    return Results(replace(runner.header, origin="recorded")).extend(map(runner.measure, configs))


def pick(options, number):
    return options[number % len(options)]


class Walk(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        sources = [live(), stored(recording()), stored(toy())]
        self.state, self.outcome = State(sources, sources[0]), None
        self.view = self.state.view()
        self.places, self.stops = {}, {}
        self.may_move = True

    def act(self, action, *arguments, moves=False, **options):
        self.may_move = moves
        getattr(self.state, action)(*arguments, **options)

    @rule(source=st.integers(0, 2))
    def switch(self, source):
        self.act("switch", source, moves=self.state.sources[source] not in self.places)

    @rule(which=PICK, stop=PICK)
    def slide(self, which, stop):
        slider = pick(self.view.sliders, which)
        self.act("slide", slider.name, label := pick(slider.stops, stop), moves=True)
        assert str(self.state.view().config[slider.name]) == label

    @rule(name=st.sampled_from(["a", "bx", "gone"]))
    def slide_to_a_stop_that_has_gone(self, name):
        self.act("slide", name, "-1")

    @rule(axis=st.sampled_from("xy"), which=PICK)
    def turn(self, axis, which):
        self.act("look", **{axis: pick([*self.view.axes, "", "gone"], which)})

    @rule(fold=st.sampled_from(["held", "best", "median"]))
    def fold(self, fold):
        self.act("look", fold=fold)

    @rule(column=PICK, row=PICK)
    def click(self, column, row):
        sheet = self.view.sheet
        if sheet.x.labels and sheet.y.labels:
            cell = pick(sheet.x.labels, column), pick(sheet.y.labels, row)
            self.act("click", "time", *cell, moves=True)

    @rule(follow=st.booleans())
    def follow(self, follow):
        self.act("choose", follow=follow, moves=follow)

    @rule(button=st.sampled_from(["sweep", "tune", "explain", "stop", "pin"]))
    def press(self, button):
        self.act(button)

    @precondition(lambda self: self.state.busy)
    @rule(halves=st.integers(1, 60))
    def work(self, halves):
        """A step's work and its end are apart, so that any action may come between them."""
        self.may_move = bool(self.view.job and self.view.job.name == "Tuning")
        for _ in range(halves):
            if self.state.step:
                self.state.end(self.outcome)
            elif step := self.state.begin(0):
                try:
                    self.outcome = step.work()
                except labkit.LabError as error:
                    self.outcome = error

    @invariant()
    def the_view_is_true(self):
        self.view = view = self.state.view()
        laid_out(view)
        self.sliders_stay_put(view)
        shown = {slider.name: slider.stops[slider.position] for slider in view.sliders}
        assert shown.items() <= {name: str(value) for name, value in view.config.items()}.items()
        trials = [trial for trial in view.source.results.trials() if trial.config == view.config]
        assert bool(trials) == bool(view.point)
        assert trials or view.source.live
        if view.point:
            trial = view.point.trial
            assert trial in trials
            assert (trial.status == "ok") == all(each.status == "ok" for each in trials)
            assert all(each.value == trial.metrics.get(each.metric) for each in view.readings)
            self.the_marked_cell_is_the_trials(view, trial)
            if (winner := view.readings[0].winner) and winner.best:
                problem = view.sheet.viewpoint.problem(view.header)
                assert winner.best.items() <= labkit.best(view.source.results, problem).items()

    def sliders_stay_put(self, view):
        assert self.may_move or view.config == self.places[view.source]
        self.places[view.source] = view.config
        stops = [(slider.name, slider.stops) for slider in view.sliders]
        assert self.stops.setdefault((view.source, str(view.config)), stops) == stops

    def the_marked_cell_is_the_trials(self, view, trial):
        sheet, known = view.sheet, view.sheet.here.iloc[0]
        column, row = sheet.cursor
        for axis, place in (sheet.x, column), (sheet.y, row):
            assert not axis.name or known[axis.name] in axis.groups[place]
        for layer in sheet.layers if sheet.viewpoint.fold == "held" else ():
            expected = trial.metrics.get(layer.metric, np.nan)
            np.testing.assert_equal(layer.cells.values[row, column], expected)


@pytest.mark.slow
def test_every_view_agrees_with_the_results(monkeypatch):
    monkeypatch.setattr(stored_module, "_REPLAY_S", 0)
    Walk.TestCase.settings = settings(max_examples=12, stateful_step_count=25)
    Walk.TestCase().runTest()
