"""The panel through its widgets, without a browser."""

import itertools
import json
from dataclasses import replace

import numpy as np
import psutil
import pytest

import labkit
from labkit.errors import LabError
from labkit.experiment import METRICS, DeviceRecord, Header, Results, Trial
from labkit.experiment.results_writer import ResultsWriter

HOSTILE = "<img src=x> $a$ %{x}"


@pytest.fixture
def panel():
    made = []

    def make(*arguments, **options):
        made.append(labkit.panel(*arguments, **options))
        return made[-1].wait()

    yield make
    for each in made:
        each.close()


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


def slide(panel, **values):
    for name, value in values.items():
        panel._controls._sliders[name].value = value
        panel.wait()


def sliders(panel):
    return {name: slider.value for name, slider in panel._controls._sliders.items()}


def drawn(panel):
    return json.loads(panel.wait()._plot.figure)


def cells(panel, side=0):
    return [trace["z"] for trace in drawn(panel)["data"] if "hovertext" in trace][side]


def click(panel, column, row):
    panel._plot._heard(None, {"click": [0, column, row]}, [])
    panel.wait()


@pytest.mark.parametrize(
    ("fold", "c", "words"),
    [("held", 7, "Held: c=7."), ("best", 1, "Best over c."), ("median", 2, "Median over c.")],
)
def test_hidden_parameters_are_folded_as_the_subtitle_says(panel, fold, c, words):
    shown = panel(toy(), fold=fold)
    slide(shown, c=7)
    assert cells(shown) == [[110 + c, 210 + c, 310 + c], [None, 220 + c, None]]
    assert drawn(shown)["layout"]["title"]["subtitle"]["text"] == f"Recorded on abacus. {words}"


def test_a_failed_cell_differs_from_an_empty_one_and_says_why(panel):
    shown = panel(toy())
    ground, _, crosses, _ = drawn(shown)["data"]
    assert (ground["z"][1], crosses["x"], crosses["y"]) == ([1, 0, None], [0], [1])
    click(shown, 0, 1)
    assert "wrong: off by one" in shown._point.value


def test_sliders_snap_to_what_was_recorded(panel):
    shown = panel(toy())
    slide(shown, a=2, b=2, c=7)
    slide(shown, a=3)
    assert sliders(shown) == {"a": 3, "b": 1, "c": 7}


def test_asking_for_the_other_axis_swaps_them(panel):
    shown = panel(toy())
    shown._controls.x.value = "b"
    assert cells(shown) == [[111, None], [211, 221], [311, None]]


def test_tuning_draws_its_path_and_goes_to_the_winner(panel):
    shown = panel(toy())
    shown._controls.tune.click()
    path = next(t for t in drawn(shown)["data"] if t.get("mode") == "lines+markers")
    assert len(path["x"]) == 15
    assert sliders(shown) == {"a": 1, "b": 1, "c": 1}
    assert "Best time: 111 ms" in shown._notes.value


def test_a_users_names_stay_text(panel):
    shown = panel(toy((HOSTILE, "b", "c")))
    click(shown, 0, 0)
    for markup in (shown._plot.figure, shown._detail._numbers.value):
        assert "<img" not in markup.replace("\\u003c", "<")
    assert drawn(shown)["layout"]["xaxis"]["title"]["text"].startswith("&lt;img src=x&gt; &#36;a")


def test_a_growing_file_is_followed_from_its_header_on(panel, tmp_path):
    results = toy()
    writer = ResultsWriter(tmp_path / "run.jsonl", results.header)
    shown = panel(tmp_path / "run.jsonl")
    assert "no trials yet" in shown._point.value
    for trial in results.trials():
        writer.append(trial)
    shown._session.refresh()
    assert cells(shown)[0] == [111, 211, 311]


def test_a_live_panel_measures_follows_and_names_broken_rules(panel, tmp_path):
    options = {"device": "cpu", "out": tmp_path / "run.jsonl"}
    shown = panel("sincos", {"size": 32, "bx": [32, 64, 1024], "by": [1, 2]}, **options)
    assert "sm_efficiency is missing: a CPU has no" in shown._notes.value
    slide(shown, bx=32, by=2)
    assert sliders(shown).items() >= {"gx": 16, "gy": 1, "gz": 1}.items()
    assert "At the sliders: time" in shown._point.value

    slide(shown, bx=1024)
    assert "the block has 2,048 threads, and the most is 1024" in shown._point.value
    slide(shown, bx=32)
    shown._controls.follow.value = False
    slide(shown, bx=64)
    assert "the work needs 1,024: that is 8 blocks" in shown._point.value

    shown.sweep()
    assert [[value is not None for value in row] for row in cells(shown)] == [[1, 1, 1], [1, 1, 0]]
    assert set(shown.results.frame["status"]) == {"ok"}

    again = panel("sincos", {"size": 32, "bx": [32, 64, 1024], "by": [1, 2]}, **options)
    assert len(again.results) == len(shown.results) == 5
    again.close()
    assert not [child for child in psutil.Process().children() if "worker" in str(child.cmdline())]


def test_stop_ends_a_kernel_that_hangs(panel):
    hangs = "__kernel void k(__global volatile int *a) { while (HANG && !a[0]) a[1]++; }"
    experiment = labkit.kernel(
        code=hangs,
        arguments={"a": np.zeros(2, np.int32)},
        parameters={"HANG": [0, 1]},
        block=1,
        threads=1,
    )
    shown = labkit.panel(experiment, {"HANG": 1}, device="cpu")
    while not shown._session.jobs.wait(5):
        shown._controls.stop.click()
    assert len(shown.results) == 0
    slide(shown, HANG=0)
    assert shown.results.frame["status"].tolist() == ["ok"]
    shown.close()


def test_a_recorded_cell_opens_all_of_its_detail(panel):
    shown = panel("sincos", {"size": 320, "loops": 1}, source="recorded")
    slide(shown, bx=32, by=2, bz=1)
    click(shown, *(round(drawn(shown)["data"][3][axis][0]) for axis in "xy"))
    detail = shown._detail
    assert "one_loop[(1600, 1, 1), (32, 2, 1)]" in detail._numbers.value
    assert "def one_loop" in detail._source.value
    titles = [json.loads(plot.figure)["layout"]["title"]["text"] for plot in detail._plots]
    assert titles[0] == "Under the roofline"
    assert titles[1].startswith("1,600 blocks on 132 SMs")
    assert titles[2].endswith("fetches 32 × 32 bytes, and uses 12%")


def test_every_source_and_axis_can_be_shown(panel):
    shown = panel("sincos", source="recorded")
    menus = shown._controls
    for label, source in menus.source.options:
        menus.source.value = source
        subtitle = drawn(shown)["layout"]["title"]["subtitle"]["text"]
        assert subtitle.startswith(label.partition(":")[0].replace("Live", "Measured"))
        assert "has changed" not in shown._notes.value
        for name in ("blocks", "gx", "size", "threads_per_block"):
            menus.x.value = name
            assert any(value is not None for row in cells(shown) for value in row)


def test_a_recording_of_another_kernel_is_marked(panel):
    results = labkit.recorded("sincos-talk-rows")
    results.header = replace(results.header, kernel_hash="older")
    assert "The kernel has changed since" in panel(results)._notes.value


@pytest.mark.parametrize(
    ("parameters", "options", "words"),
    [
        ({"sise": 64}, {}, "Did you mean 'size'"),
        ({"size": 100}, {"source": "live"}, "the space is empty"),
        ({"size": 7}, {"source": "recorded"}, "no trial has size=7"),
        ({}, {"x": "bw"}, "unknown axis 'bw'"),
        ({}, {"metrics": "speed"}, "unknown metric 'speed'"),
        ({}, {"fold": "mean"}, "unknown fold 'mean'"),
        ({}, {"source": "tape"}, "unknown source 'tape'"),
        ({}, {"device": "cuda:99"}, "no device matches"),
    ],
)
def test_bad_input_names_the_cause(parameters, options, words):
    with pytest.raises(LabError, match=words):
        labkit.panel("sincos", parameters, **options)
