import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from labkit.workloads.particles import read_particles

ENERGIES = ("energy_start", "energy_end", "kinetic", "thermal", "potential")


@pytest.fixture
def report(cli):
    def run(*arguments):
        done = cli(*arguments, "--device", "cpu", "--json")
        assert done.status == 0, done.err
        return json.loads(done.out)

    return run


def test_until_zero_only_measures(report):
    found = report("sph", "Evrard", "--until", 0, "--particles", 4000)
    assert (found["particles"], found["steps"], found["kinetic"]) == (4000, 0, 0)
    assert found["thermal"] == pytest.approx(0.05)
    assert found["energy_start"] == found["energy_end"] == pytest.approx(-0.617, abs=0.01)


@pytest.mark.parametrize(
    ("problem", "until"),
    [(["sod"], 0.1), (["white-dwarf", "--mass", 0.6, "--relax", 0.2], 1), (["evrard"], 0.2)],
)
def test_a_saved_run_continues_with_its_own_physics(report, tmp_path, problem, until):
    first = "sph", *problem, "--particles", 600, "--until", until
    whole = report(*first, "--every", until / 2, "--out", tmp_path / "gas.hdf5")
    continued = report("sph", tmp_path / "gas-0001.hdf5", "--until", until)
    for name in ("eos", "gamma", "gravity", "softening", "time", "particles"):
        assert continued[name] == whole[name]
    for name in ENERGIES[1:]:
        assert continued[name] == pytest.approx(whole[name], abs=1e-3 * abs(whole["energy_end"]))
    assert whole["kinetic"] > 0


def test_the_tree_method_saves_in_input_order_and_continues_as_a_tree(report, cli, tmp_path):
    common = "nbody", "plummer", "--particles", 300, "--softening", 0.05, "--until", 0.0625
    tree = report(*common, "--method", "tree", "--theta", 0.3, "--out", tmp_path / "tree.hdf5")
    hermite = report(*common, "--out", tmp_path / "hermite.csv")
    assert tree["energy_start"] == hermite["energy_start"]
    assert tree["energy_error"] < 1e-4
    ends = [read_particles(tmp_path / name).position for name in ("tree.hdf5", "hermite.csv")]
    np.testing.assert_allclose(*ends, atol=1e-4)
    later = report("nbody", tmp_path / "tree.hdf5", "--until", 0.1)
    assert (later["method"], later["theta"], later["softening"]) == ("tree", 0.3, 0.05)
    assert "steps: " in cli("nbody", tmp_path / "tree.hdf5", "--until", 0.07).out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["sph", "white-dwarf", "--mass", 1.5], "Chandrasekhar limit"),
        (["sph", "evrad"], "Did you mean 'evrard'"),
        (["sph", "missing.dat"], "cannot read"),
        (["sph", "sod", "--particles", 3], "takes 500 to"),
        (["sph", "sod", "--mass", 1], "--mass is for white-dwarf"),
        (["sph", "sod", "--box", "1,x"], "box is"),
        (["sph", "sedov", "--relax", 1, "--particles", 500], "only a gas that gravity holds"),
        (["nbody", "plummer", "--theta", 0.5], "--theta is for --method tree"),
        (["nbody", "plummer", "--method", "tree", "--dt", 0], "dt is 0"),
    ],
)
def test_bad_input_gets_one_message(cli, arguments, words):
    done = cli(*arguments, "--until", 1)
    assert (done.status, done.out) == (2, "")
    assert words in done.err


@pytest.mark.slow
def test_devices_and_ranks_give_what_one_device_gives(report):
    pytest.importorskip("mpi4py")
    arguments = ["sph", "evrard", "--particles", "900", "--until", "0.1"]
    alone = report(*arguments)
    mpiexec = [Path(sys.executable).with_name("mpiexec"), "-n", "2", sys.executable, "-m", "labkit"]
    command = [*mpiexec, *arguments, "--devices", "2", "--device", "cpu", "--json"]
    split = json.loads(subprocess.run(command, capture_output=True, timeout=300, check=True).stdout)
    assert (split["devices"], split["ranks"]) == (4, 2)
    assert [split[name] for name in ENERGIES] == [alone[name] for name in ENERGIES]
