"""Timings are taken alone on a device, and those that something disturbed are not trusted."""

import os
import subprocess
import sys
import threading
import time
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

import labkit
from labkit.devices import open_device
from labkit.devices.ceilings import Busy, ceilings
from labkit.devices.load import GpuLoad
from labkit.devices.lock import turn_on
from labkit.experiment import LiveRunner, Settings
from labkit.meters import instruments
from labkit.meters.meter import Readings, Subject
from labkit.meters.timing import Timer

HOLDER = """
import os, sys, time
from labkit.devices.host import host
from labkit.devices.lock import turn_on
os.sched_setaffinity(0, [int(sys.argv[1])])
with turn_on(host()):
    print(flush=True)
    time.sleep(600)
"""


@pytest.fixture
def started():
    """Starts Python on some code, and waits for its first line."""
    processes = []

    def start(code, *arguments):
        processes.append(
            subprocess.Popen([sys.executable, "-c", code, *arguments], stdout=subprocess.PIPE)
        )
        processes[-1].stdout.readline()
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.mark.slow
def test_a_trial_waits_in_sight_until_the_holder_of_a_core_is_killed(started):
    holder, trials = started(HOLDER, str(max(os.sched_getaffinity(0)))), []
    with closing(LiveRunner(labkit.function(np.sum, {"a": np.ones(3)}))) as runner:
        thread = threading.Thread(target=lambda: trials.append(runner.measure({"call": "sum"})))
        thread.start()
        while not runner.waiting:
            assert thread.is_alive()
        assert "another labkit process" in runner.waiting
        holder.kill()
        thread.join()
    assert (trials[0].status, runner.waiting) == ("ok", "")


def test_other_cores_are_free_and_a_holder_may_ask_again(started, cpu, monkeypatch):
    started(HOLDER, str(held := min(os.sched_getaffinity(0))))
    monkeypatch.setattr("labkit.devices.host.core_numbers", lambda: [held + 1])
    with turn_on(cpu.info, waiting=pytest.fail), turn_on(cpu.info, waiting=pytest.fail):
        monkeypatch.setattr("labkit.devices.host.core_numbers", lambda: [held])
    with pytest.raises(pytest.fail.Exception), turn_on(cpu.info, waiting=pytest.fail):
        pass


def test_ceilings_under_load_are_not_kept(started, cpu, tmp_path, monkeypatch):
    monkeypatch.setenv("LABKIT_CACHE", str(tmp_path))
    for _ in os.sched_getaffinity(0):
        started("print(flush=True)\nwhile True: pass")
    with pytest.raises(Busy, match="other processes were using the CPU"):
        ceilings(cpu)
    assert not list(tmp_path.glob("ceilings/*"))


@pytest.mark.parametrize(("reasons", "spoilt"), [(["heat", None], None), (["heat"] * 3, "heat")])
def test_a_spoilt_time_is_taken_again_and_then_marked(cpu, monkeypatch, reasons, spoilt):
    left = iter(reasons)
    monkeypatch.setattr(GpuLoad, "reason", lambda _: next(left))
    monkeypatch.setattr("labkit.meters.timing._PAUSE_S", 0)
    runs, readings = [], Readings()
    subject = Subject(cpu, Settings(repeats=1), lambda: runs.append(1), None, None, None, 1, True)
    Timer(cpu).measure(subject, readings)
    assert (len(runs), readings.method.get("spoilt")) == (len(reasons), spoilt)


def test_a_slow_first_run_is_not_repeated(cpu):
    def repeats(give_up_ms):
        readings = Readings()
        run = lambda: time.sleep(0.002)  # noqa: E731
        Timer(cpu).measure(
            Subject(cpu, Settings(), run, run, None, None, 2, True, give_up_ms=give_up_ms), readings
        )
        return readings.metrics["repeats"]

    assert (repeats(1), repeats(10**6)) == (1, 7)


@pytest.mark.parametrize(
    ("flags", "words"), [(0x40, "the GPU was throttled by heat"), (0x05, None)]
)
def test_nvmls_reasons_are_read(monkeypatch, flags, words):
    nvml = SimpleNamespace(
        NVMLError=OSError,
        nvmlDeviceGetCurrentClocksThrottleReasons=lambda _: flags,
        nvmlDeviceGetComputeRunningProcesses=lambda _: ["ours"],
        nvmlDeviceGetGraphicsRunningProcesses=lambda _: [],
    )
    monkeypatch.setattr("labkit.devices.load.nvml_board", lambda _: (nvml, None))
    assert GpuLoad(SimpleNamespace(info=SimpleNamespace(nvidia=True))).reason() == words


RIVAL = """
import sys, time, cupy
a = cupy.ones((4096, 4096), "f"); (a @ a).sum().item(); print(flush=True)
end = time.time() + 30
while time.time() < end:
    [a @ a for _ in range(9)][0].sum().item() if sys.argv[1] == "busy" else time.sleep(1)
"""


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("rival", "words"), [("idle", None), ("busy", "another process was using the GPU")]
)
def test_a_busy_process_on_the_gpu_is_noticed_and_an_idle_one_is_not(started, rival, words):
    gpu = open_device("cuda")
    started(RIVAL, rival)
    assert [GpuLoad(gpu).reason() for _ in range(5)] == [words] * 5


def test_a_rank_repeats_what_another_must_and_skips_a_meter_that_another_lacks(cpu):
    runs, readings, theirs = [], Readings(), iter([True, None, "heat", None, False])

    class Mine(Timer):
        def measure(self, subject, readings):
            pytest.fail("the other rank would not take part in this run")

    subject = Subject(
        *(cpu, Settings(repeats=1), lambda: runs.append(1), None, None, None, 1, True),
        gathered=lambda mine: [mine, next(theirs)],
    )
    instruments.read([Timer, Mine], subject, readings)
    assert len(runs) == 2
    assert "spoilt" not in readings.method
