"""The commands lose nothing: not an earlier file, and not a run that is stopped or killed."""

import random
import shlex
import signal
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from labkit.commands.stopping import StopRequest
from labkit.workloads.particles import read_particles

SPHERE = ["nbody", "plummer", "--particles", 40, "--softening", 0.05]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def counts():
    return {path.name: len(read_particles(path)) for path in Path().iterdir()}


def test_a_second_run_keeps_the_firsts_files_unless_told_to_overwrite(cli):
    run = "nbody", "plummer", "--until", 0.01, "--every", 0.01, "--out", "a.csv", "--particles"
    cli(*run, 3)
    assert "The earlier a-0001.csv is kept as a-0001.old1.csv" in cli(*run, 4).err
    kept = {"a.old1.csv": 3, "a-0001.old1.csv": 3}
    assert counts() == kept | {"a.csv": 4, "a-0001.csv": 4}
    assert "kept" not in cli(*run, 5, "--overwrite").err
    assert counts() == kept | {"a.csv": 5, "a-0001.csv": 5}


@pytest.mark.parametrize("command", [SPHERE, ["sph", "evrard"]])
@pytest.mark.parametrize("out", ["absent/a.hdf5", "a.hdf5"])
def test_every_output_is_checked_before_the_first_step(cli, command, out):
    Path("a-0002.hdf5").mkdir()
    done = cli(*command, "--until", 1, "--every", 0.5, "--out", out)
    assert done.status == 2
    assert done.err.startswith("error: cannot write a")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["nbody", "plummer"], "too many to sum directly"),
        (["nbody", "plummer", "--method", "tree"], "GiB of memory"),
        (["sph", "evrard"], "GiB of memory"),
    ],
)
def test_too_many_particles_are_refused_before_they_are_made(cli, cpu, monkeypatch, command, words):
    monkeypatch.setattr("labkit.workloads.memory.free_bytes", lambda: 2**33)
    cli(*command, "--help")  # so that importing is not counted
    tracemalloc.start()
    done = cli(*command, "--particles", 10**8, "--until", 1, "--device", "cpu")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (done.status, words in done.err) == (2, True)
    assert peak < 10**8


def advised(errors):
    return shlex.split(errors.rpartition("To go on: labkit ")[2].splitlines()[0])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:a white dwarf")
@pytest.mark.parametrize(
    ("command", "until", "tolerance"),
    [
        ([*SPHERE, "--precision", "double"], 0.25, 1e-8),
        (["nbody", "plummer", "--particles", 5], 0.25, 1e-12),
        ([*SPHERE, "--method", "tree"], 0.25, 1e-12),
        (["sph", "evrard", "--particles", 500], 0.5, 1e-3),
        (["sph", "white-dwarf", "--particles", 500, "--relax", 1], 0.2, 3e-3),
    ],
)
def test_a_run_that_is_stopped_and_continued_agrees_with_one_that_is_not(
    cli, monkeypatch, command, until, tolerance
):
    run = *command, "--until", until, "--every", until / 2, "--device", "cpu", "--out"
    cli(*run, "whole.csv")
    asked, looks = StopRequest.asked, []

    def signalled_at_the_second_look(request):
        looks.append(request)
        if len(looks) == 2:
            signal.raise_signal(signal.SIGTERM)
        return asked(request)

    monkeypatch.setattr(StopRequest, "asked", signalled_at_the_second_look)
    stopped = cli(*run, "parts.csv")
    assert (stopped.status, Path("parts.csv").exists()) == (143, False)
    assert read_particles("parts-stopped.hdf5").time < until
    assert cli(*advised(stopped.err), "--device", "cpu").status == 0
    for name in "{}-0001.csv", "{}.csv":
        whole, parts = (read_particles(name.format(each)).position for each in ("whole", "parts"))
        np.testing.assert_allclose(parts, whole, rtol=0, atol=tolerance * abs(whole).max())


def started(*arguments, first, launcher=()):
    """A command in another process, once it has written the file `first`."""
    command = [*launcher, sys.executable, "-m", "labkit", *arguments, "--device", "cpu"]
    process = subprocess.Popen([*map(str, command)], stderr=subprocess.PIPE, text=True)
    while not Path(first).exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    return process


@pytest.mark.slow
@pytest.mark.parametrize(("ranks", "number"), [(1, signal.SIGINT), (2, signal.SIGTERM)])
def test_a_real_signal_leaves_a_state_to_go_on_from(ranks, number):
    pytest.importorskip("mpi4py")
    launcher = [Path(sys.executable).with_name("mpiexec"), "-n", ranks] if ranks > 1 else []
    run = *SPHERE, "--until", 1000, "--every", 0.02, "--out", "a.hdf5"
    process = started(*run, first="a-0001.hdf5", launcher=launcher)
    process.send_signal(number)
    errors = process.communicate()[1]
    assert (process.returncode, errors.count("To go on")) == (128 + number, 1), errors
    assert 0.02 <= read_particles("a-stopped.hdf5").time < 1000


@pytest.mark.slow
def test_a_run_killed_at_random_moments_leaves_no_damaged_file():
    moments = random.Random(0)
    # Nearly all of this run's time goes in writing, and each later run replaces the same files.
    run = "nbody", "plummer", "--particles", 5, "--until", 1e-2, "--every", 1e-6, "--out", "a.h5"
    for attempt in range(3):
        process = started(*run, first=f"a-0001.old{attempt}.h5" if attempt else "a-0001.h5")
        time.sleep(moments.uniform(0.05, 0.2))
        process.kill()
        process.communicate()
    assert {len(read_particles(path)) for path in Path().glob("*.h5")} == {5}
