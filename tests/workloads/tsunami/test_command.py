import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

DEPTH_M, SPEED = 4000, np.sqrt(9.81 * 4000)
SOURCE = """lon,lat,reference,depth_km,strike,dip,rake,length_km,width_km,slip_m
178,0,top center,5,180,20,90,900,150,5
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
        ("--out=nowhere/run.nc", "a folder that exists"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(tsunami, option, cause):
    done = tsunami("--hours", 0.1, option, "--json")
    assert (done.status, done.out) == (2, "")
    assert cause in done.err


def test_an_input_is_never_overwritten(tsunami, inputs):
    assert "overwrite an input" in tsunami("--hours", 0, "--out", inputs[1]).err
    assert inputs[1].read_text() == SOURCE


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
