"""Results and a device whose every figure is known, and a way to drive a state with no threads."""

import itertools
import json
from dataclasses import replace
from functools import cached_property

from labkit.experiment import (
    METRICS,
    Constraint,
    DeviceRecord,
    Experiment,
    Header,
    LiveRunner,
    Parameter,
    Results,
    Space,
    Trial,
)
from labkit.experiment.header import measured_header
from labkit.ui.panel.live import Live
from labkit.ui.panel.page import page
from labkit.ui.panel.state import State
from labkit.ui.panel.stored import Stored


def toy(names=("a", "b", "c")):
    """time is 100 a + 10 b + c. Nothing was run at (3, 2, c), and (1, 2, c) is wrong."""
    header = Header("toy", names, METRICS, DeviceRecord("abacus"), axes=names[:2], shown=["time"])
    return Results(header).extend(
        Trial(dict(zip(names, (a, b, c), strict=True)), "wrong", message="off by one")
        if (a, b) == (1, 2)
        else Trial(dict(zip(names, (a, b, c), strict=True)), "ok", {"time": 100 * a + 10 * b + c})
        for a, b, c in itertools.product((1, 2, 3), (1, 2), (1, 2, 7))
        if (a, b) != (3, 2)
    )


class Blocks(Experiment):
    """A problem's size, a block, and a grid that follows."""

    name = title = "blocks"
    axes, shown = ("bx", "by"), ("time", "gflops")

    def space(self, device):
        return Space(
            [
                Parameter("size", (7, 16, 48), (16,), setup=True),
                Parameter("bx", (1, 2, 3, 4, 8)),
                Parameter("by", (1, 2, 4)),
                Parameter("gx", range(1, 99), lambda fitting: (fitting,), follows=True),
            ],
            [
                Constraint("blocks are even", lambda bx, by: bx * by % 2 == 0),
                Constraint("blocks divide the size", lambda size, bx, by: size % (bx * by) == 0),
                Constraint("the grid covers the size", lambda gx, fitting: gx == fitting),
            ],
            {"fitting": lambda size, bx, by: size // (bx * by)},
        )

    def prepare(self, workbench, config):
        raise NotImplementedError

    def sources(self):
        return {}


class Noisy(LiveRunner):
    """It needs no worker. No two times are equal, and the quickest block fails when repeated."""

    def __init__(self):
        super().__init__(Blocks(), "cpu")
        self.asked = []

    @cached_property
    def header(self):
        return measured_header(self.experiment, self.space, self.device, None, self.settings, {})

    def measure(self, config, **options):
        again = config in self.asked
        self.asked.append(config)
        if again and (config["bx"], config["by"]) == (4, 2):
            return Trial(config, "wrong", message="a race")
        time = 9 + abs(config["bx"] - 4) + abs(config["by"] - 2) + len(self.asked) * 0.618 % 0.9
        return Trial(config, "ok", {"time": time, "gflops": config["size"] / time})

    def vet(self, config, seconds):
        return replace(self.measure(config), method={"vetted": "one more run"})


def live(**selection):
    return Live("blocks", Noisy(), selection)


def stored(results, **selection):
    return Stored("stored", {"what": results}, lambda: results, selection, None)


def state_of(source, **asked):
    source = stored(source) if isinstance(source, Results) else source
    return State([source], source, asked)


def finish(state):
    """Do all of its slow work, and give the view."""
    while step := state.begin(0):
        state.end(step.work())
    return state.view()


def slide(state, **values):
    for name, value in values.items():
        state.slide(name, str(value))
    return finish(state)


def laid_out(view):
    """The page as the browser gets it."""
    return json.loads(json.dumps(page(view, "", True), allow_nan=False))


def parts(tree, kind):
    """The elements of a class, in their order on the page."""
    _, attributes, children = tree
    found = [tree] * (f"lk-{kind}" in attributes.get("class", "").split())
    return found + [each for c in children if not isinstance(c, str) for each in parts(c, kind)]


def words(tree):
    return tree if isinstance(tree, str) else " ".join(" ".join(map(words, tree[2])).split())


def said(view, kind):
    return [words(part) for part in parts(laid_out(view), kind)]
