import gc
import os
import signal
import threading

import numpy as np
import pytest

from labkit import LabError, tasks
from labkit.tasks.runtimes import installed_runtimes
from labkit.tasks.synthetic import spin_kernel, stepped_program


@pytest.fixture(params=tasks.RUNTIMES)
def runtime(request):
    if request.param not in installed_runtimes() and not os.environ.get("CI"):
        pytest.skip(f"needs {request.param}")
    return request.param


def no_worker_is_left():
    return not any(thread.name.startswith("labkit-worker") for thread in threading.enumerate())


@pytest.mark.parametrize(("workers", "batch"), [(1, 1), (3, 1), (3, 4)])
def test_every_call_runs_once_and_after_the_step_before(runtime, workers, batch):
    seen = []
    kernel = tasks.Kernel.from_python(lambda kind, _, step, place: seen.append((step, place)))
    graph = stepped_program(20, 9).graph(batch)
    trace = tasks.run(graph, kernel, runtime=runtime, workers=workers)

    assert sorted(seen) == [(step, place) for step in range(20) for place in range(9)]
    assert [step for step, _ in seen] == sorted(step for step, _ in seen)
    assert 0 < trace.busy_share <= 1
    assert set(trace.worker) <= set(range(workers))
    for _, own in trace.frame.sort_values("start_s").groupby("worker"):
        assert (own.end_s.to_numpy()[:-1] <= own.start_s.to_numpy()[1:]).all()


def test_the_highest_priority_goes_first():
    program, seen = tasks.Program(["work"]), []
    gate, priorities = program.handles(1)[0], np.random.default_rng(0).permutation(50) - 25
    program.submit("work", 99, writes=[gate])
    program.submit("work", priorities, reads=[gate], priority=priorities)
    kernel = tasks.Kernel.from_python(lambda kind, value, *_: seen.append(value))
    tasks.run(program.graph(), kernel, workers=1)
    assert seen == [99, *range(24, -26, -1)]


def test_an_empty_graph_runs(runtime):
    assert tasks.run(tasks.Program([]).graph(), spin_kernel(), runtime=runtime).frame.empty


def test_a_failing_task_stops_the_run_and_is_named(runtime):
    steps = []

    def call(kind, _, step, place):
        steps.append(step)
        return 1 / (step != 3 or place != 1)

    graph = stepped_program(50, 4).graph()
    with pytest.raises(tasks.TaskError, match=r"spin\(0, 3, 1\)") as caught:
        tasks.run(graph, tasks.Kernel.from_python(call), runtime=runtime, workers=2)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert max(steps) == 3
    assert no_worker_is_left()


@pytest.fixture
def no_collector():
    """Python drops a KeyboardInterrupt raised in a callback of other tests' garbage."""
    gc.disable()
    yield
    gc.enable()


@pytest.fixture
def interruptible():
    """REBOUND, in other tests, takes Ctrl-C for itself; a shell's background jobs ignore it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.timeout(120)
@pytest.mark.usefixtures("no_collector", "interruptible")
@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.slow
def test_ctrl_c_stops_the_workers_and_leaves_the_runtime_usable(runtime, workers):
    options = {"runtime": runtime, "workers": workers}
    short, minutes_long = (stepped_program(steps, 2, 0.02).graph() for steps in (1, 6000))
    tasks.run(short, spin_kernel(), **options)
    main = threading.main_thread().ident
    threading.Timer(0.7, signal.pthread_kill, (main, signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        tasks.run(minutes_long, spin_kernel(), **options)
    assert no_worker_is_left()
    assert (tasks.run(short, spin_kernel(), **options).task_seconds(["spin"]) >= 0.0199).all()


def test_merged_intervals_keep_the_busy_time():
    trace = tasks.run(stepped_program(500, 4, 2e-6).graph(), spin_kernel(), workers=2)
    merged = trace.intervals(100)
    assert len(merged) <= 100
    busy = (merged.end_s - merged.start_s).sum()
    assert busy == pytest.approx(trace.task_seconds(["spin"]).sum(), rel=1e-4)


@pytest.mark.parametrize(
    ("options", "message"), [({"runtime": "dusk"}, "'dask'"), ({"workers": 0}, "from 1 to 64")]
)
def test_bad_options_are_named(options, message):
    with pytest.raises(LabError, match=message):
        tasks.run(stepped_program(1, 1).graph(), spin_kernel(), **options)
