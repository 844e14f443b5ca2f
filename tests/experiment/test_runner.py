import json
import signal
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import psutil
import pytest

import labkit
from labkit.experiment import LiveRunner

UNRULY = """
__kernel void fill(__global volatile int *out) {
    if (FAULT == 1) out[(1L << 44) + get_global_id(0)] = 1;
    if (FAULT == 2) while (out[0] != 12345) out[1]++;
    if (FAULT != 3) out[get_global_id(0)] = 7;
}"""


@pytest.mark.slow
def test_a_crash_a_hang_and_an_idle_kernel_cost_one_trial_each(workers_of):
    others = set(workers_of())
    experiment = labkit.kernel(
        code=UNRULY,
        arguments={"out": np.zeros(64, np.int32)},
        parameters={"FAULT": [0, 1, 2, 3]},
        block=8,
        threads=64,
        reference=lambda: {"out": np.full(64, 7)},
    )
    with closing(LiveRunner(experiment, "cpu", timeout_s=15)) as runner:
        trials = [runner.measure({"FAULT": fault}) for fault in (0, 1, 0, 2, 0, 3, 0)]
    statuses = [trial.status for trial in trials]
    assert statuses == ["ok", "crashed", "ok", "timeout", "ok", "wrong", "ok"]
    assert "Segmentation fault" in trials[1].message
    assert all(not trial.metrics for trial in trials if trial.status != "ok")
    assert set(workers_of()) <= others


def stored(path):
    lines = path.read_bytes().split(b"\n")[1:-1] if path.exists() else []
    return [tuple(json.loads(line)["config"].values()) for line in lines]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.slow
def test_a_killed_sweep_leaves_no_worker_and_resumes_with_nothing_lost_or_repeated(
    tmp_path, ending, wait_until_gone
):
    path = tmp_path / "run.jsonl"
    command = [sys.executable, "-m", "labkit", "sweep", "sincos", "size=64", "bx=32,64", "by=1"]
    command += ["bz=1", "--device=cpu", "--repeats=5", f"--out={path}", "--json"]
    first = psutil.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    while len(stored(path)) < 5:
        assert first.poll() is None
        time.sleep(0.01)
    workers = first.children(recursive=True)
    first.send_signal(ending)
    first.wait()
    before = stored(path)
    wait_until_gone(workers)

    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    after = stored(path)
    # 128 blocks are a product of three sides in 36 ways, and 64 in 28.
    assert report["configurations"] == report["trials"] == len(set(after)) == len(after) == 64
    assert after[: len(before)] == before
    assert workers
    assert len(before) < 64


@pytest.mark.slow
def test_a_sample_is_the_same_for_a_seed_and_grows_with_its_limit(tmp_path):
    def sample(limit, **options):
        selection = {"size": 32, "bx": 32, "by": 1, "bz": 1}
        results = labkit.sweep("sincos", selection, device="cpu", limit=limit, **options)
        return [tuple(trial.config.values()) for trial in results.trials()]

    three = sample(3, out=tmp_path / "run.jsonl")
    assert sample(5, out=tmp_path / "run.jsonl")[:3] == three != sample(3, seed=1)
    assert len(stored(tmp_path / "run.jsonl")) == 5


@pytest.mark.slow
def test_a_trial_says_how_it_was_measured(device):
    selection = {"size": 64, "kernel": "tuned", "bx": 128, "by": 1, "bz": 1, "gy": 1, "gz": 1}
    results = labkit.sweep("sincos", selection, device=device.info.id, cold=True)
    trial = results.trial(0)
    assert trial.method["cache_state"] == "cold"
    assert trial.method["timed_by"] == "device events"
    seconds = trial.metrics["time"] / 1e3
    assert trial.metrics["gflops"] == pytest.approx(3 * 64**3 / seconds / 1e9, rel=1e-4)
    assert trial.metrics["bandwidth"] == pytest.approx(12 * 64**3 / seconds / 1e9, rel=1e-4)
    on_gpu = {"sm_efficiency", "registers", "spill_bytes", "shared_bytes", "occupancy"}
    assert on_gpu & trial.metrics.keys() == (on_gpu if device.info.nvidia else set())
    assert ("sm_efficiency" in results.header.missing) != device.info.nvidia
