import json
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from labkit.workloads.tsunami import read_faults, read_grid, simulate
from labkit.workloads.tsunami.scheme.stepper import Stepper

DEPTH_M, SPEED = 4000, np.sqrt(9.81 * 4000)
SOURCE = """lon,lat,reference,depth_km,strike,dip,rake,length_km,width_km,slip_m
178,0,top center,5,180,20,90,900,150,5
"""
TELLING = """
import runpy, pathlib
from labkit.workloads.tsunami import read_faults, read_grid, simulate
from labkit.workloads.tsunami.scheme.stepper import Stepper

advance = Stepper.advance

def advance_and_tell(stepper, steps):
    advance(stepper, steps)
    if steps:
        pathlib.Path("stepping").touch()

Stepper.advance = advance_and_tell
runpy.run_module("labkit", run_name="__main__")
"""


@pytest.fixture
def inputs(tmp_path):
    """A flat sea across the date line, with land in its north-east corner, and a long fault."""
    heights = np.full((41, 81), -DEPTH_M)
    heights[:4, -4:] = 50
    header = "ncols 81\nnrows 41\nxllcenter 170\nyllcenter -5\ncellsize 0.25"
    np.savetxt(tmp_path / "sea.asc", heights, "%d", header=header, comments="")
    (tmp_path / "quake.csv").write_text(SOURCE)
    return tmp_path / "sea.asc", tmp_path / "quake.csv"


@pytest.fixture
def tsunami(cli, inputs):
    return lambda *options: cli("tsunami", *inputs, "--device", "cpu", *options)


def test_json_has_a_crest_for_each_gauge_in_order(tsunami):
    done = tsunami("--hours", 1.5, "--gauge=-176,0", "--gauge=182,0", "--json")
    assert done.status == 0
    report = json.loads(done.out)
    far, near = report["gauges"]
    two_degrees_minutes = 6_371_000 * np.radians(2) / SPEED / 60
    assert far["crest_minutes"] - near["crest_minutes"] == pytest.approx(two_degrees_minutes, abs=2)
    assert report["max_height_m"] > near["crest_m"] > 0.3


def test_a_region_across_the_date_line_is_run_and_saved(tsunami, tmp_path):
    out = tmp_path / "run.nc"
    done = tsunami("--hours", 0.5, "--region=175,-175,-3,3", "--frames", 3, "--out", out)
    assert "41 × 25 cells" in done.out
    assert "became land" in done.err
    run = xr.load_dataset(out)
    assert run.frames.shape == (3, 25, 41)
    assert run.lon.values[[0, -1]].tolist() == [175, 185]


def test_the_source_may_be_a_surface(cli, inputs, tmp_path):
    hump = tmp_path / "hump.xyz"
    hump.write_text(
        "".join(
            f"{x} {y} {2 * (x == 180 and y == 0)}\n" for x in (179, 180, 181) for y in (-1, 0, 1)
        )
    )
    done = cli("tsunami", inputs[0], hump, "--surface", "--hours", 0, "--device", "cpu", "--json")
    assert json.loads(done.out)["max_height_m"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--gauge=189.75,4.75", "is on land"),
        ("--gauge=0,0", "off the grid"),
        ("--gauge=178E,0", "is not LON,LAT"),
        ("--region=1,2,3", "is not W,E,S,N"),
        ("--region=10,20,-3,3", "misses"),
        ("--positive=down", "under land"),
        ("--out=nowhere/run.nc", "cannot write nowhere/run.nc"),
        ("--out=.", "it is a folder"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(tsunami, option, cause):
    done = tsunami("--hours", 0.1, option, "--json")
    assert (done.status, done.out) == (2, "")
    assert cause in done.err


def test_an_input_is_never_overwritten(tsunami, inputs):
    assert "overwrite the input" in tsunami("--hours", 0, "--out", inputs[1]).err
    assert inputs[1].read_text() == SOURCE


def test_an_output_is_checked_before_the_inputs_are_read(cli, tmp_path):
    done = cli("tsunami", "no.asc", "no.csv", "--hours", 1, "--out", tmp_path / "no" / "run.nc")
    assert "cannot write" in done.err


def test_a_replaced_file_is_kept_unless_told_otherwise(tsunami, tmp_path):
    out = tmp_path / "run.nc"
    out.write_text("my notes")
    assert "kept as run.old1.nc" in tsunami("--hours", 0, "--out", out).err
    tsunami("--hours", 0.1, "--out", out, "--overwrite")
    assert [path.read_text() for path in tmp_path.glob("run.old*")] == ["my notes"]
    assert xr.load_dataset(out).hours == 0.1


def test_a_write_that_fails_half_way_leaves_the_earlier_file(tsunami, tmp_path, monkeypatch):
    def fill_the_disk(_, path):
        path.write_bytes(b"\x89HDF")
        raise RuntimeError("NetCDF: HDF error")

    monkeypatch.setattr(xr.Dataset, "to_netcdf", fill_the_disk)
    out = tmp_path / "run.nc"
    out.write_text("my notes")
    done = tsunami("--hours", 0, "--out", out, "--overwrite")
    assert (done.status, out.read_text()) == (2, "my notes")
    assert "cannot write" in done.err


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_the_run_and_says_how_to_go_on(tsunami, cli, tmp_path, monkeypatch, number):
    options, out = ["--hours", 12, "--gauge=182,0", "--frames", 5, "--json"], tmp_path / "a run.nc"
    whole = tsunami(*options, "--out", tmp_path / "whole.nc")
    advance = Stepper.advance

    def advance_and_signal(stepper, steps):
        advance(stepper, steps)
        if steps:
            signal.raise_signal(number)

    with monkeypatch.context() as patch:
        patch.setattr(Stepper, "advance", advance_and_signal)
        stopped = tsunami(*options, "--out", out)
    assert (stopped.status, stopped.out, out.exists()) == (128 + number, "", False)
    again = shlex.split(stopped.err.partition("To go on: labkit ")[2])
    assert cli(*again, "--device", "cpu", "--json").out == whole.out
    xr.testing.assert_identical(xr.load_dataset(out), xr.load_dataset(tmp_path / "whole.nc"))


def test_a_saved_run_takes_no_new_settings_and_a_grid_needs_a_source(tsunami, cli, inputs):
    tsunami("--hours", 0.1, "--out", saved := inputs[0].with_name("run.nc"))
    assert "--gauge is for a new run" in cli("tsunami", saved, "--hours", 1, "--gauge=182,0").err
    assert "needs a grid and a source" in cli("tsunami", inputs[0], "--hours", 1).err


@pytest.mark.slow
def test_ranks_that_are_terminated_save_a_run_that_one_process_finishes(cli, inputs, tmp_path):
    pytest.importorskip("mpi4py")
    # Each rank says when it has begun to step, so that the signal is sure to come after that.
    (tmp_path / "telling.py").write_text(TELLING)
    mpiexec = [Path(sys.executable).with_name("mpiexec"), "-n", "2", sys.executable, "telling.py"]
    options = ["--hours", "10000", "--gauge=182,0", "--device", "cpu", "--out", "run.nc"]
    with subprocess.Popen([*mpiexec, "tsunami", *inputs, *options], cwd=tmp_path) as job:
        while job.poll() is None and not (tmp_path / "stepping").exists():
            time.sleep(0.1)
        job.terminate()
    stopped = xr.load_dataset(tmp_path / "run-stopped.nc")
    assert (stopped.stopped, stopped.devices, job.returncode != 0) == (1, 2, True)

    hours = stopped.minutes[-1].item() / 60 + 1
    more = [tmp_path / "run-stopped.nc", "--hours", hours, "--out", tmp_path / "run.nc"]
    cli("tsunami", *more, "--device", "cpu")
    continued = xr.load_dataset(tmp_path / "run.nc")
    depth, faults = read_grid(inputs[0]), read_faults(inputs[1])
    seen = []
    whole = simulate(
        depth,
        faults,
        10000,
        gauges=[(182, 0)],
        device="cpu",
        progress=lambda done, _: seen.append(done),
        stop=lambda: seen[-1] >= continued.steps,
    )
    assert continued.steps > stopped.steps > 0
    np.testing.assert_allclose(
        continued.gauge_height, whole.gauge_height[:, : continued.steps + 1], atol=1e-6
    )


@pytest.mark.slow
def test_three_ranks_give_what_one_process_gives(tsunami, inputs, tmp_path):
    pytest.importorskip("mpi4py")
    options = ["--hours", "1", "--gauge=182,0", "--gauge=181,-4", "--frames", "2", "--out"]
    tsunami(*options, tmp_path / "one.nc")
    mpiexec = [Path(sys.executable).with_name("mpiexec"), "-n", "3"]
    program = [sys.executable, "-m", "labkit", "tsunami", *inputs, "--device", "cpu", "--json"]
    command = [*mpiexec, *program, *options, tmp_path / "three.nc"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    assert len(json.loads(done.stdout)["gauges"]) == 2
    one, three = (xr.load_dataset(tmp_path / name) for name in ("one.nc", "three.nc"))
    assert three.devices == 3
    xr.testing.assert_allclose(three, one, atol=1e-6)
