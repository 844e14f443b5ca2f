"""`labkit.panel` with its threads and workers, and no browser."""

import random
import subprocess
import sys
import threading
import time
from dataclasses import replace

import numpy as np
import psutil
import pytest

import labkit
from labkit.devices import discovery
from labkit.errors import LabError
from labkit.experiment import LiveRunner, Results, Trial
from labkit.experiment.header import measured_header
from labkit.experiment.registry import find_experiment
from labkit.experiment.results_file import write_results
from labkit.ui.panel.snippet import python_of
from tests.ui.toys import said, toy


@pytest.fixture
def panel():
    made = []

    def make(*arguments, **options):
        made.append(labkit.panel(*arguments, **options))
        return made[-1]

    yield make
    for each in made:
        each.close()


def do(panel, action, **arguments):
    panel._session.send(action, **arguments)
    return panel.wait()._session.view


def slide(panel, **values):
    for name, value in values.items():
        view = do(panel, "slide", name=name, label=str(value))
    return view


def user_kernel(body, **parameters):
    return labkit.kernel(
        code=f"__kernel void k(__global volatile int *a) {{\n{body}\n}}",
        arguments={"a": np.zeros(2, np.int32)},
        parameters=parameters,
        block=1,
        threads=1,
    )


@pytest.mark.slow
def test_a_live_panel_measures_follows_and_names_broken_rules(panel, tmp_path):
    parameters = {"size": 32, "bx": [32, 64, 1024], "by": [1, 2]}
    shown = panel("sincos", parameters, device="cpu", out=tmp_path / "run.jsonl")
    view = slide(shown, bx=32, by=2)
    assert "sm_efficiency is missing: a CPU has no" in said(view, "notes")[0]
    assert view.config.items() >= {"gx": 16, "gy": 1, "gz": 1}.items()
    assert view.readings[0].value > 0

    assert "the block has 2,048 threads, and the most" in said(slide(shown, bx=1024), "failure")[0]
    slide(shown, bx=32)
    do(shown, "choose", follow=False)
    assert "the work needs 1,024: that is 8 blocks" in said(slide(shown, bx=64), "failure")[0]

    values = shown.sweep().wait()._session.view.sheet.layers[0].cells.values
    assert np.isfinite(values).tolist() == [[1, 1, 1], [1, 1, 0]]

    again = panel("sincos", parameters, device="cpu", out=tmp_path / "run.jsonl").wait()
    assert len(again.results) == len(shown.results) == 5


@pytest.mark.slow
def test_the_first_exercise_on_launch_grids_can_be_done(panel):
    parameters = {"size": 64, "loops": [0, 1], "by": 1, "bz": 1}
    shown = panel("sincos", parameters, device="cpu", x="bx", y="loops")
    stops = {each.name: each.stops for each in slide(shown, loops=1).sliders}
    view = slide(shown, size=100)
    assert "Use fit=cover" in view.violation
    assert {each.name: each.stops for each in view.sliders}["bx"] == stops["bx"]
    assert slide(shown, fit="cover").point.trial.status == "ok"
    do(shown, "choose", follow=False)
    assert "the work needs 10,000" in slide(shown, bx=32).violation


@pytest.mark.slow
def test_stop_ends_a_kernel_that_hangs(panel):
    hangs = user_kernel("while (HANG && !a[0]) a[1]++;", HANG=[0, 1])
    shown = panel(hangs, device="cpu", at={"HANG": 0}).wait()
    shown._session.send("slide", name="HANG", label="1")
    while shown._session.view.config != {"HANG": 1}:
        time.sleep(0.05)
    assert "Not measured." in said(do(shown, "stop"), "headline")[0]
    assert shown.results.frame["HANG"].tolist() == [0]


@pytest.mark.slow
def test_a_real_compile_error_shows_its_line(panel):
    view = panel(user_kernel("a[0] = oops + A;", A=[1]), device="cpu").wait()._session.view
    assert said(view, "quoted") == ["kernel.cl, line 2 a[0] = oops + A;"]


@pytest.mark.slow
def test_fifty_panels_leave_no_thread_or_process():
    def alive():
        return set(threading.enumerate()), set(psutil.Process().children(recursive=True))

    before, chance = alive(), random.Random(0)
    for turn in range(50):
        shown = (
            labkit.panel("sincos", {"size": 32}, device="cpu")
            if turn % 5 == 0
            else labkit.panel(toy())
        )
        shown.sweep()
        time.sleep(chance.choice([0, 0, 0.05, 0.3]))
        shown.close()
    assert all(now <= earlier for now, earlier in zip(alive(), before, strict=True))


@pytest.mark.slow
def test_quick_changes_of_source_end_where_they_began(panel):
    shown, chance = panel("sincos", {"size": 64}, source="recorded"), random.Random(0)
    first = slide(shown, bz=4)
    for _ in range(60):
        shown._session.send("switch", source=chance.randrange(len(first.sources)))
        time.sleep(chance.choice([0, 0.02]))
        assert not shown._session.view.error
    last = do(shown, "switch", source=first.sources.index(first.source))
    assert (last.sliders, last.point.trial) == (first.sliders, first.point.trial)


@pytest.mark.slow
def test_every_source_and_axis_can_be_shown(panel):
    shown = panel("sincos", source="recorded")
    for number, source in enumerate(shown._session.view.sources):
        view = do(shown, "switch", source=number)
        origin = source.label.partition(":")[0].replace("Live", "Measured").lower()
        assert said(view, "badge")[0].startswith(origin)
        assert not view.caveat
        for name in ("blocks", "gx", "size", "threads_per_block"):
            assert np.isfinite(do(shown, "look", x=name).sheet.layers[0].cells.values).any()


@pytest.mark.parametrize("of_results", [False, True])
@pytest.mark.slow
def test_the_copied_python_makes_the_same_view(panel, of_results):
    mine = labkit.recorded("sincos-sizes")
    what, options = (mine, {}) if of_results else ("sincos", {"source": "sincos-sizes"})
    shown = panel(what, {"loops": 0, "size": range(64, 200, 32)}, **options)
    slide(shown, size=96, loops=1, bx=96)
    view = do(shown, "look", x="threads_per_block", y="size", fold="median", metrics=["time"])
    names = {"labkit": type("module", (), {"panel": panel}), "mine": mine}
    again = eval(python_of(view, {id(mine): "mine"}), names)._session.view
    assert (again.sheet.viewpoint, again.sliders) == (view.sheet.viewpoint, view.sliders)
    np.testing.assert_equal(again.sheet.layers[0].cells.values, view.sheet.layers[0].cells.values)


def test_a_recording_of_another_kernel_is_marked(panel):
    results = labkit.recorded("sincos-talk-rows")
    results.header = replace(results.header, kernel_hash="older")
    assert "The kernel has changed since" in said(panel(results)._session.view, "warning")[0]


def test_a_wait_for_the_device_is_shown_while_it_lasts(panel, monkeypatch):
    free = threading.Event()

    def measure(runner, config, **options):
        runner.waiting = "Another process has the device."
        free.wait()
        runner.waiting = ""
        return Trial(config, "ok", {"time": 1})

    without_a_worker(monkeypatch, measure)
    shown = panel("sincos", device="cpu")
    while not shown._session.view.caveat:
        time.sleep(0.05)
    assert said(shown._session.view, "warning") == ["Another process has the device."]
    free.set()
    assert said(shown.wait()._session.view, "warning") == []


def without_a_worker(monkeypatch, measure):
    def header(runner):
        known = runner.experiment, runner.space, runner.device
        return measured_header(*known, None, runner.settings, {})

    monkeypatch.setattr(LiveRunner, "header", property(header))
    monkeypatch.setattr(LiveRunner, "measure", measure)


@pytest.mark.parametrize(
    ("parameters", "options", "experiment", "origin"),
    [
        ({}, {}, "lu-gpu", "measured"),
        ({"n": 2048, "batch": [1, 4]}, {"device": "gpu"}, "lu-gpu", "measured"),
        ({}, {"device": "cpu"}, "lu", "measured"),
        ({"runtime": "dask"}, {}, "lu", "recorded"),
        ({"runtime": "dask"}, {"source": "live"}, "lu", "measured"),
        ({}, {"source": "lu-native"}, "lu", "recorded"),
        ({}, {"out": "begun-on-the-cpu.jsonl"}, "lu", "measured"),
    ],
)
def test_lu_is_live_on_a_gpu_unless_the_cpus_is_asked_for(
    panel, monkeypatch, tmp_path, cpu, parameters, options, experiment, origin
):
    without_a_worker(monkeypatch, lambda _, config, **options: Trial(config, "ok", {"time": 1}))
    monkeypatch.chdir(tmp_path)
    write_results(
        Results(LiveRunner(find_experiment("lu")).header), tmp_path / "begun-on-the-cpu.jsonl"
    )
    limits = labkit.recorded("sincos-talk-rows").header.device.limits
    gpu = replace(
        cpu.info, id="cuda:0", name="NVIDIA H200", backend="cuda", kind="gpu", limits=limits
    )
    for module in (discovery, labkit.api.panels):
        monkeypatch.setattr(module, "list_devices", lambda: (gpu, cpu.info))
    view = panel("lu", parameters, **options).wait()._session.view
    assert (view.header.experiment, view.header.origin) == (experiment, origin)
    assert "batch" in [slider.name for slider in view.sliders]


@pytest.mark.gpu
def test_lu_is_measured_on_the_gpu(panel):
    view = panel("lu", {"n": 2048}).wait()._session.view
    assert (view.header.device.kind, view.point.trial.status) == ("gpu", "ok")


@pytest.mark.slow
def test_the_state_runs_without_jupyter_or_plotly():
    absent = (
        "import sys, runpy; sys.modules.update(dict.fromkeys(['IPython', 'ipywidgets', 'plotly']))"
    )
    script = f"{absent}; runpy.run_module('labkit.bench.slider', run_name='__main__')"
    assert "over 15 moves" in subprocess.check_output([sys.executable, "-c", script], text=True)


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
        ({}, {"source": "live", "at": {"bw": 1}}, "unknown parameter 'bw'"),
        ({}, {"source": "recorded", "at": {"bx": 7}}, "no trial has bx=7"),
    ],
)
@pytest.mark.slow
def test_bad_input_names_the_cause(parameters, options, words):
    with pytest.raises(LabError, match=words):
        labkit.panel("sincos", parameters, **options)
