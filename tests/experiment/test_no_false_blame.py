"""A trial is not blamed for an earlier one, or for whoever ends its worker."""

import ctypes
import os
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

pytestmark = pytest.mark.slow


def test_a_crash_is_confirmed_in_a_new_worker():
    def spoiling(x, act):
        if act == "crash" or (act == "sound" and os.environ.get("SPOILT")):
            ctypes.string_at(0)
        os.environ["SPOILT"] = "1" * (act == "spoil")

    acts = ["spoil", "sound", "crash"]
    with closing(LiveRunner(labkit.function(spoiling, {"x": np.ones(1)}, {"act": acts}))) as runner:
        assert [runner.measure({"act": act}).status for act in acts] == ["ok", "ok", "crashed"]


def test_a_worker_that_is_asked_to_end_stores_nothing(tmp_path):
    ended = labkit.function(lambda x: os.kill(os.getpid(), signal.SIGTERM), {"x": np.ones(1)})
    with pytest.raises(labkit.LabError, match="stopped from outside"):
        labkit.sweep(ended, out=tmp_path / "run.jsonl")
    assert len(labkit.load(tmp_path / "run.jsonl")) == 0


HUNG = """
import ctypes, pathlib, sys, numpy as np, labkit
def hang(x, flag=sys.argv[1]):
    pathlib.Path(flag).touch()
    ctypes.PyDLL(None).sleep(600)  # it keeps Python's lock
labkit.sweep(labkit.function(hang, {"x": np.ones(1)}))
"""


@pytest.mark.timeout(90)
def test_a_hung_worker_does_not_outlive_its_parent(tmp_path, wait_until_gone):
    parent = psutil.Popen([sys.executable, "-c", HUNG, tmp_path / "hung"])
    while not (tmp_path / "hung").exists():
        assert parent.poll() is None
        time.sleep(0.05)
    family = parent.children(recursive=True)
    parent.kill()
    parent.wait()
    wait_until_gone(family)
    assert family


def test_a_home_that_cannot_be_written_and_a_long_tmpdir(tmp_path):
    (long := tmp_path / ("t" * 120)).mkdir()
    caches = ("XDG_CACHE_HOME", "LABKIT_CACHE", "POCL_CACHE_DIR")
    environment = {k: v for k, v in os.environ.items() if k not in caches}
    environment |= {"HOME": "/proc/no-home", "TMPDIR": str(long)}
    command = [
        sys.executable,
        "-m",
        "labkit",
        "sweep",
        "sincos",
        "size=16",
        "--limit=1",
        "--device=cpu",
    ]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "1 ok" in run.stdout, run.stderr
    assert not list(long.iterdir())
