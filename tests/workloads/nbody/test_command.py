import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from labkit.cli import main
from labkit.workloads.particles import read_particles

# A massless planet first, to show that the output keeps the input's order; then a circular binary.
TABLE = "0 40 0 0 0 0.1 0\n0.5 -0.5 0 0 0 -0.5 0\n0.5 0.5 0 0 0 0.5 0\n"


@pytest.fixture
def stars(tmp_path):
    (tmp_path / "stars.txt").write_text(TABLE)
    return tmp_path / "stars.txt"


@pytest.fixture
def nbody(capsys):
    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as stopped:
            main(["nbody", *map(str, arguments), "--device", "cpu", "--json"])
        printed = capsys.readouterr()
        assert stopped.value.code == status, printed.err
        return (json.loads(printed.out) if status == 0 else printed.out), printed.err

    return run


def test_half_an_orbit_swaps_the_pair(nbody, stars, tmp_path):
    report, progress = nbody(stars, "--until", np.pi, "--out", tmp_path / "end.csv")
    assert (report["particles"], report["energy_start"]) == (3, -0.125)
    assert report["energy_end"] == pytest.approx(-0.125, rel=1e-6)
    assert "t = 3.14159 of 3.14159" in progress
    end = pd.read_csv(tmp_path / "end.csv")
    assert list(end) == ["m", "x", "y", "z", "vx", "vy", "vz"]
    np.testing.assert_allclose(end["x"], [40, 0.5, -0.5], rtol=1e-4)


def test_a_continued_run_keeps_its_time_and_settings(nbody, stars, tmp_path):
    out = tmp_path / "run.hdf5"
    whole, _ = nbody(stars, "--until", 0.3, "--every", 0.1, "--softening", 0.75, "--out", out)
    assert whole["potential"] == pytest.approx(-0.2, rel=0.02)
    saved = sorted(tmp_path.glob("run-*"))
    assert [read_particles(path).time for path in saved] == [0.1, 0.2, 0.3]
    assert nbody(saved[0], "--until", 0)[0]["time"] == 0.1
    rest, _ = nbody(saved[0], "--until", 0.3, "--out", tmp_path / "again.csv")
    assert rest["softening"] == 0.75
    again = read_particles(tmp_path / "again.csv")
    np.testing.assert_allclose(again.frame, read_particles(out).frame, atol=1e-7)
    assert "from t = 0.2 on" in nbody(saved[1], "--until", 0.1, status=2)[1]


def test_a_hard_binary_is_blamed_for_a_slow_run(nbody, stars):
    wide = "".join(f"0.01 {x} 0 0 0 0.1 0\n" for x in (20, 30, 40))
    stars.write_text(wide + "0.5 -0.005 0 0 0 -5 0\n0.5 0.005 0 0 0 5 0\n")
    (note,) = nbody(stars, "--until", 0.03)[0]["notes"]
    assert note.startswith("particle 3 (line 4), 0.01 from particle 4 (line 5), was in 100%")


def test_a_poor_run_is_not_passed_off_as_good(nbody, stars):
    assert "do not trust this run" in nbody(stars, "--until", 100, "--eta", 1)[1]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE.replace("-0.5 0 0", "0.5 0 0"), [], "(line 2) and particle 2 (line 3) coincide"),
        (TABLE.replace("40", "NaN"), [], "particle 0 (line 1) has position [nan"),
        ("1 0 0 0 0 0 0\n1 1 0 0 0 0 0\n", [], "time step of particle 0 (line 1)"),
        (TABLE, ["--method", "leapfrog"], "unknown method"),
        (TABLE, ["--precision", "half"], "unknown precision"),
        (TABLE, ["--every", "0.1"], "--every needs --out"),
        (TABLE, ["--out", "end.png"], "cannot save"),
        (TABLE, ["--particles", "5"], "--particles is for plummer"),
    ],
)
def test_bad_input_gets_one_message(nbody, stars, table, options, message):
    stars.write_text(table)
    printed, error = nbody(stars, "--until", 1, *options, status=2)
    assert printed == ""
    assert message in error.splitlines()[-1]


def test_the_input_is_never_overwritten(nbody, stars):
    stars = stars.rename(stars.with_suffix(".csv"))
    assert "overwrite" in nbody(stars, "--until", 1, "--out", stars, status=2)[1]
    assert stars.read_text() == TABLE


def under_mpi(ranks, *arguments):
    pytest.importorskip("mpi4py")
    mpiexec = Path(sys.executable).with_name("mpiexec")
    program = [sys.executable, "-c", "from labkit.cli import main; main()", "nbody"]
    command = [mpiexec, "-n", str(ranks), *program, *map(str, arguments), "--device", "cpu"]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.slow
def test_ranks_agree_with_one_process(nbody, tmp_path, ranks):
    options = ["plummer", "--particles", 101, "--until", 2**-4, "--precision", "double"]
    options += ["--eta", 0.01]
    alone, _ = nbody(*options, "--out", tmp_path / "one.csv")
    done = under_mpi(ranks, *options, "--json", "--out", tmp_path / "many.csv")
    assert done.returncode == 0, done.stderr
    together = json.loads(done.stdout)
    assert (together["ranks"], together["pairs"]) == (ranks, alone["pairs"])
    one, many = (read_particles(tmp_path / name).frame for name in ("one.csv", "many.csv"))
    np.testing.assert_allclose(many, one, rtol=0, atol=1e-13)


@pytest.mark.slow
def test_bad_input_ends_an_mpi_job_with_one_message(stars):
    stars.write_text(TABLE[:-7])
    done = under_mpi(2, stars, "--until", 1)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.count("line 3 has") == 1
