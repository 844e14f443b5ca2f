"""Ids, types, units, G and the box, from input to output."""

import json

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit.errors import LabError
from labkit.workloads.nbody import Hermite
from labkit.workloads.particles import Particles, plummer, read_particles, write_particles
from labkit.workloads.sph import Sph, evrard, sedov
from labkit.workloads.sph.physics import Physics
from labkit.workloads.tree import Leapfrog

KPC, SUNS, KM = 3.085678e21, 1.989e43, 1e5
GADGET = {"UnitLength_in_cm": KPC, "UnitMass_in_g": SUNS, "UnitVelocity_in_cm_per_s": KM}
GIZMO = {"UnitLength_In_CGS": KPC, "UnitMass_In_CGS": SUNS, "UnitVelocity_In_CGS": KM}
SWIFT = {
    "Unit length in cgs (U_L)": [KPC],
    "Unit mass in cgs (U_M)": [SUNS],
    "Unit time in cgs (U_t)": [KPC / KM],
}


@pytest.fixture
def foreign(tmp_path):
    """Writes unit masses at x = 0, 1 and 3, with these attributes in these groups."""

    def write(**groups):
        with h5py.File(tmp_path / "in.hdf5", "w") as file:
            for name, attributes in ({"Header": {}} | groups).items():
                file.create_group(name).attrs.update(attributes)
            for kind, ids, x in (1, [70, 2**63 + 1], [0, 1]), (4, [500], [3]):
                position = np.outer(x, [1.0, 0, 0])
                file[f"PartType{kind}/Coordinates"] = position
                file[f"PartType{kind}/Velocities"] = 0 * position
                file[f"PartType{kind}/Masses"] = np.ones(len(x))
                file[f"PartType{kind}/ParticleIDs"] = np.array(ids, np.uint64)
        return tmp_path / "in.hdf5"

    return write


@pytest.mark.parametrize("method", ["hermite", "tree"])
def test_a_run_keeps_ids_types_and_units(cli, foreign, tmp_path, method):
    run = "nbody", foreign(Header=GADGET), "--method", method, "--until", 1e-4, "--device", "cpu"
    for name in "out.hdf5", "out.csv":
        assert cli(*run, "--out", tmp_path / name).status == 0
    with h5py.File(tmp_path / "out.hdf5") as file:
        assert file["PartType1/ParticleIDs"][:].tolist() == [70, 2**63 + 1]
        assert file["PartType4/ParticleIDs"][:].tolist() == [500]
        assert file["Header"].attrs["NumPart_Total"].tolist() == [0, 2, 0, 0, 1, 0]
        assert GADGET.items() <= dict(file["Header"].attrs).items()
    table = pd.read_csv(tmp_path / "out.csv")
    assert (table["id"].tolist(), table["type"].tolist()) == ([70, 2**63 + 1, 500], [1, 1, 4])


@given(
    st.lists(st.tuples(st.integers(0, 10**15), st.integers(0, 6)), min_size=2, max_size=9),
    st.sampled_from(["a.csv", "a.hdf5"]),
)
def test_saving_keeps_labels_and_order_however_types_are_mixed(tmp_path_factory, labels, name):
    ids, types = np.array([(7, 2), *labels]).T
    sphere, path = plummer(len(ids)), tmp_path_factory.mktemp("saved") / name
    saved = Particles(sphere.mass, sphere.position, sphere.velocity, ids=ids, types=types)
    write_particles(saved, path)
    found = read_particles(path)
    np.testing.assert_array_equal(found.frame, saved.frame)
    assert (found.ids.tolist(), found.types.tolist()) == (ids.tolist(), types.tolist())


def test_a_tables_ids_are_kept_if_they_are_numbers(tmp_path):
    def ids(text):
        (tmp_path / "a.txt").write_text(text.format(*2 * ["1 0 0 0 0 0 0"]))
        return read_particles(tmp_path / "a.txt").ids

    assert ids("9 {}\n4.0e0 {}").tolist() == [9, 4]
    assert ids("-1 {}\n-1 {}") is None
    with pytest.warns(UserWarning, match="ids in .* are not kept"):
        assert ids("ID m x y z vx vy vz\nSun {}\nEarth {}") is None
    with pytest.raises(LabError, match="line 3 has 'Total'"):
        ids("ID m x y z vx vy vz\n1 {}\nTotal {}")


@pytest.mark.parametrize(("labels", "words"), [({"ids": [0.5]}, "whole"), ({"types": [9]}, "0 to")])
def test_bad_labels_are_refused(labels, words):
    with pytest.raises(LabError, match=words):
        Particles([1], [[0, 0, 0]], [[0, 0, 0]], **labels)


@pytest.mark.parametrize(
    ("groups", "gravity"),
    [
        ({"Header": GADGET}, 43007.1),  # as in Gadget's manual
        ({"Parameters": GADGET | {"GravityConstantInternal": 0.0}}, 43007.1),
        ({"Parameters": GADGET | {"GravityConstantInternal": 2.0}}, 2),
        ({"Header": GIZMO | {"Gravitational_Constant_In_Code_Inits": 3.0}}, 3),
        ({"Units": SWIFT}, 43007.1),
        ({}, 1),
    ],
)
def test_the_command_takes_g_from_the_file_and_says_so(cli, foreign, groups, gravity):
    report = json.loads(cli("nbody", foreign(**groups), "--until", 0, "--json").out)
    assert report["potential"] == pytest.approx(-gravity * (1 + 1 / 2 + 1 / 3), rel=1e-3)
    assert ("the file's own" if groups else "states no units") in report["notes"][0]


@pytest.mark.parametrize("method", [Hermite, Leapfrog])
@pytest.mark.parametrize(
    ("header", "words"),
    [
        (GADGET, r"G = 430\d\d.* is being ignored"),
        ({"BoxSize": [5.0, 5.0, 5.0]}, "box, of edge 5, is being ignored"),
        ({"Redshift": 3.0}, "cosmology is being ignored"),
    ],
)
def test_what_a_run_ignores_draws_a_warning(cpu, foreign, method, header, words):
    with pytest.warns(UserWarning, match=words):
        run = method(read_particles(foreign(Header=header)), device=cpu)
    assert not {"BoxSize", "Redshift"} & set(run.particles.header)


def test_sph_takes_g_from_the_file(foreign):
    assert Physics.of(read_particles(foreign(Header=GADGET)), {}).gravity == pytest.approx(
        43007.1, rel=1e-3
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("problem", "box"), [(evrard, 0), (sedov, 0.4)])
def test_a_gas_snapshot_has_densities_and_gadgets_smoothing_lengths(cpu, tmp_path, problem, box):
    write_particles(Sph(problem(900), device=cpu).advance(1e-4), tmp_path / "gas.hdf5")
    with h5py.File(tmp_path / "gas.hdf5") as file:
        gas = {name: values[:] for name, values in file["PartType0"].items()}
        assert file["Header"].attrs["BoxSize"] == box
    held = 4 * np.pi / 3 * gas["SmoothingLength"] ** 3 * gas["Density"] / gas["Masses"]
    np.testing.assert_allclose(held, 58, rtol=0.01)
    again = read_particles(tmp_path / "gas.hdf5")
    np.testing.assert_array_equal(again.density, gas["Density"])
    assert Sph(again, device=cpu).physics.periods.tolist() == 3 * [box]


def test_a_run_without_gas_keeps_no_stale_density(cpu):
    assert Leapfrog(Sph(evrard(500), device=cpu).particles, device=cpu).particles.density is None
