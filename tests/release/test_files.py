"""What a release stored opens whole. `store.py` wrote these files at the commit that names them."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr

import labkit
from labkit.devices.source import kernel_source
from labkit.workloads.particles import read_particles
from labkit.workloads.tsunami import read_grid
from labkit.workloads.tsunami.figures import gauge_traces, wave_animation, wave_map
from tests.release.store import SWEEPS, OwnExperiment

STORED = Path(__file__).parent / "f97d3e0"


def lines(name):
    return [json.loads(line) for line in (STORED / f"{name}.jsonl").read_text().splitlines()]


def as_if_measured_on(device, name, folder):
    header, *trials = lines(name)
    header["device"]["name"] = device.info.name
    path = folder / "run.jsonl"
    path.write_text("".join(f"{json.dumps(line)}\n" for line in (header, *trials)))
    return path


@pytest.mark.parametrize("name", SWEEPS)
def test_a_results_file_opens_whole(name):
    header, *stored = lines(name)
    results = labkit.load(STORED / f"{name}.jsonl")
    assert results.header.sources == header["sources"]
    for trial, line in zip(results.trials(), stored, strict=True):
        assert {key: getattr(trial, key) for key in line} == line


@pytest.mark.parametrize("name", SWEEPS)
@pytest.mark.slow
def test_a_results_file_of_an_unchanged_kernel_resumes(name, cpu, tmp_path):
    path = as_if_measured_on(cpu, name, tmp_path)
    before = path.read_text()
    frame = labkit.sweep(*SWEEPS[name], limit=3, device="cpu", out=path).frame
    assert path.read_text().startswith(before)
    assert list(frame["status"]) == ["ok"] * 3
    assert list(frame["time"][:2]) == [line["metrics"]["time"] for line in lines(name)[1:]]


@pytest.mark.parametrize("name", ["hermite", "leapfrog", "sph"])
def test_a_snapshot_opens_whole(name):
    particles = read_particles(STORED / f"{name}.hdf5")
    with h5py.File(STORED / f"{name}.hdf5") as file:
        group = file["PartType0" if name == "sph" else "PartType1"]
        np.testing.assert_array_equal(particles.mass, group["Masses"])
        np.testing.assert_array_equal(particles.position, group["Coordinates"])
        np.testing.assert_array_equal(particles.velocity, group["Velocities"])
        if name == "sph":
            np.testing.assert_array_equal(particles.internal_energy, group["InternalEnergy"])
        settings = {key: value for key, value in file["labkit"].attrs.items() if key != "format"}
    assert particles.time == 0.125
    assert settings.items() <= particles.settings.items()


@pytest.mark.parametrize(
    ("command", "name"), [("nbody", "hermite"), ("nbody", "leapfrog"), ("sph", "sph")]
)
def test_a_run_goes_on_from_a_snapshot_with_its_settings(cli, command, name, tmp_path):
    start, end = STORED / f"{name}.hdf5", tmp_path / "more.hdf5"
    run = cli(command, start, "--until", 0.14, "--device", "cpu", "--out", end, "--json")
    assert json.loads(run.out)["energy_error"] < 1e-2
    assert read_particles(end).time == 0.14
    assert read_particles(start).settings.items() <= read_particles(end).settings.items()


def test_a_tsunami_run_is_drawn_and_serves_as_a_grid():
    with xr.open_dataset(STORED / "tsunami.nc") as run:
        assert np.nanmax(gauge_traces(run).data[0].y) == pytest.approx(run.gauge_height.max())
        assert wave_map(run).data
        assert len(wave_animation(run).frames) == 2
        depth = read_grid(STORED / "tsunami.nc", variable="depth", no_data="land")
        sea = run.depth.to_numpy() > 0
        np.testing.assert_array_equal(depth.to_numpy()[sea], run.depth.to_numpy()[sea])


@pytest.mark.slow
def test_a_results_file_of_a_changed_kernel_is_refused(cpu, tmp_path):
    path = as_if_measured_on(cpu, "own-experiment", tmp_path)
    changed = OwnExperiment()
    changed.sources = lambda: {"add.cl": kernel_source("add.cl").replace("+", "-")}
    with pytest.raises(labkit.LabError, match="another version of the kernel"):
        labkit.sweep(changed, device="cpu", out=path)


def test_keys_from_a_later_version_are_passed_over_and_kept(tmp_path):
    header, *trials = lines("sincos")
    for part in ("device", "settings"):
        header[part]["later"] = 1
    header["device"]["ceilings"]["later"] = header["metrics"]["time"]["later"] = 1
    (tmp_path / "a.jsonl").write_text(
        "\n".join(map(json.dumps, [header | {"later": [1]}, *trials]))
    )
    labkit.export(tmp_path / "a.jsonl", tmp_path / "b.jsonl")
    assert len(labkit.load(tmp_path / "b.jsonl")) == 2
    assert json.loads((tmp_path / "b.jsonl").read_text().splitlines()[0])["later"] == [1]
