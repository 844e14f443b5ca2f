import itertools
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from labkit.experiment import METRICS, DeviceRecord, Header, Results, Trial
from labkit.search import final
from labkit.search.objective import choose_objective
from labkit.search.plan import Plan
from labkit.search.run import Search


@pytest.fixture(scope="session")
def landscape():
    """Makes results in which `time` is a function of the parameters, with NaN for a failure."""

    def make(time, **parameters):
        frame = pd.DataFrame(itertools.product(*parameters.values()), columns=list(parameters))
        times = np.array([time(**config) for config in frame.to_dict("records")], float)
        status = np.where(np.isnan(times), "crashed", "ok")
        header = Header("made-up", tuple(parameters), METRICS, DeviceRecord("paper"))
        return Results(header, frame.assign(status=status, time=times, gflops=1 / times))

    return make


@pytest.fixture(scope="session")
def bowl(landscape):
    """1,600 configurations. The best is x=13 y=5 kind=b, and those with x + y > 34 fail."""

    def time(x, y, kind):
        return np.nan if x + y > 34 else 1 + (x - 13) ** 2 + (y - 5) ** 2 + 40 * (kind != "b")

    return landscape(time, x=range(1, 21), y=range(1, 21), kind="abcd")


class Pretend:
    """A store whose device has known noise and faults, and which notes what it is asked.

    `time` takes the parameters and how often they have been measured, and gives None for a wrong
    result. Vetting takes all its time, except that it finds those that are `racy` at once.
    """

    live, runner = True, None

    def __init__(self, space, time, racy=lambda *_: False, width=1):
        self.configurations = space.frame[list(space.header.parameters)]
        self.results = Results(replace(space.header, origin="measured"))
        self.time, self.racy, self.width = time, racy, width
        self.seen, self.clock_s, self.stale = Counter(), 0, []
        self.announced, self.limits_ms, self.vetted = [], [], []

    def search(self, strategy="brute_force", objective="time", direction=None, **plan):
        goal = choose_objective(self.results.header, objective, direction)
        return Search(self, self.configurations, goal, Plan(strategy, **plan))

    def tune(self, *arguments, **options):
        list(search := self.search(*arguments, **options))
        return search.outcome()

    def measure(self, config, strategy, seed=None, give_up_ms=None):
        self.seen[key := self.results.key(config)] += 1
        self.limits_ms.append(give_up_ms)
        time = self.time(*key, self.seen[key])
        trial = Trial(config, "ok", {"time": time}) if time else Trial(config, "wrong")
        self.results.append(trial := replace(trial, strategy=strategy))
        return trial

    def vet(self, config, seconds, seed):
        self.vetted.append((*self.results.key(config), seconds))
        if self.racy(*self.results.key(config)):
            trial = Trial(config, "wrong", message="a race at line 7")
        else:
            self.clock_s += seconds
            trial = Trial(config, "ok", {"time": 50}, method={"vetted": "all was covered."})
        self.results.append(trial := replace(trial, strategy="vetting"))
        return trial

    def recheck(self):
        while self.stale:
            yield self.measure(self.stale.pop(), "sweep")

    def ahead(self, configs):
        self.announced.append((len(self.results), list(configs)))


@pytest.fixture
def pretend(landscape, monkeypatch):
    def make(time, racy=lambda *_: False, width=1, **parameters):
        space = landscape(lambda **_: 1, **(parameters or {"x": range(8)}))
        store = Pretend(space, time, racy, width)
        monkeypatch.setattr(final, "time", SimpleNamespace(monotonic=lambda: store.clock_s))
        return store

    return make
