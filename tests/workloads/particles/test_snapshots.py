import struct

import h5py
import numpy as np
import pytest

from labkit.errors import LabError
from labkit.workloads.particles import Particles, energy, read_particles, write_particles

# Two gas particles, one of dark matter and two stars.
MASS = np.array([1, 2, 0.5, 3, 4])
POSITION = np.arange(15).reshape(5, 3) / 4
VELOCITY = -POSITION - 1


def gadget(order, real="f4", labelled=False, files=1):
    header = struct.pack(f"{order}6I6dd", 2, 1, 0, 0, 2, 0, 0, 0.5, 0, 0, 0, 0, 1.5)
    header = (header.ljust(124, b"\0") + struct.pack(f"{order}id", files, 50)).ljust(256, b"\0")
    blocks = {
        b"HEAD": header,
        b"POS ": POSITION.astype(order + real).tobytes(),
        b"VEL ": VELOCITY.astype(order + real).tobytes(),
        b"ID  ": np.arange(9, 4, -1, dtype=f"{order}u4").tobytes(),
        b"MASS": MASS[[0, 1, 3, 4]].astype(order + real).tobytes(),
        b"U   ": np.array([7, 8], order + real).tobytes(),
    }

    def record(data):
        size = struct.pack(f"{order}I", len(data))
        return size + data + size

    return b"".join(
        (record(name + struct.pack(f"{order}I", len(data) + 8)) if labelled else b"") + record(data)
        for name, data in blocks.items()
    )


def tipsy(order, padding=bytes(4)):
    records = [
        np.array([m, *x, *v, *[99] * extra], f"{order}f4").tobytes()
        for m, x, v, extra in zip(MASS, POSITION, VELOCITY, [5, 5, 2, 4, 4], strict=True)
    ]
    return struct.pack(f"{order}d5i", 1.5, 5, 3, 2, 1, 2) + padding + b"".join(records)


def write_gadget_hdf5(path, order="<"):
    with h5py.File(path, "w") as file:
        file.create_group("Header").attrs.update(
            Time=1.5, MassTable=[0, 0.5, 0, 0, 0, 0], NumPart_ThisFile=[2, 1, 0, 0, 2, 0]
        )
        for kind, rows in (0, slice(0, 2)), (1, slice(2, 3)), (4, slice(3, 5)):
            file[f"PartType{kind}/Coordinates"] = POSITION[rows].astype(f"{order}f4")
            file[f"PartType{kind}/Velocities"] = VELOCITY[rows].astype(f"{order}f8")
            if kind != 1:
                file[f"PartType{kind}/Masses"] = MASS[rows]
        file["PartType0/InternalEnergy"] = [7.0, 8.0]


def read(folder, data):
    (folder / "snapshot").write_bytes(data)
    return read_particles(folder / "snapshot")


def assert_is_the_sample(particles):
    np.testing.assert_array_equal(particles.mass, MASS)
    np.testing.assert_array_equal(particles.position, POSITION)
    np.testing.assert_array_equal(particles.velocity, VELOCITY)
    assert particles.time == 1.5


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(("real", "labelled"), [("f4", False), ("f8", False), ("f4", True)])
def test_gadget(tmp_path, order, real, labelled):
    particles = read(tmp_path, gadget(order, real, labelled))
    assert_is_the_sample(particles)
    assert (particles.ids.tolist(), particles.types.tolist()) == ([9, 8, 7, 6, 5], [0, 0, 1, 4, 4])
    assert particles.header == {"BoxSize": 50}
    assert particles.internal_energy.tolist() == [7, 8, 0, 0, 0]


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("padding", [bytes(4), b"junk", b""])
def test_tipsy(tmp_path, order, padding):
    particles = read(tmp_path, tipsy(order, padding))
    assert_is_the_sample(particles)
    assert particles.types.tolist() == [0, 0, 1, 4, 4]


@pytest.mark.parametrize("order", "<>")
def test_gadget_hdf5(tmp_path, order):
    write_gadget_hdf5(tmp_path / "snap", order)
    particles = read_particles(tmp_path / "snap")
    assert_is_the_sample(particles)
    assert particles.internal_energy.tolist() == [7, 8, 0, 0, 0]


@pytest.mark.parametrize("data", [gadget("<"), tipsy(">")], ids=["gadget", "tipsy"])
def test_a_file_cut_anywhere_is_refused(tmp_path, data):
    for size in range(32, len(data)):
        with pytest.raises(LabError, match="cut off"):
            read(tmp_path, data[:size])


def test_a_cut_names_the_particle(tmp_path):
    with pytest.raises(LabError, match="cut off at particle 3 of the 5"):
        read(tmp_path, tipsy("<")[:-50])
    with pytest.raises(LabError, match="cut off in the position block, at its particle 2"):
        read(tmp_path, gadget("<")[: 268 + 30])


def test_a_cut_or_foreign_hdf5_file_is_refused(tmp_path):
    write_gadget_hdf5(tmp_path / "whole")
    with pytest.raises(LabError, match="truncated"):
        read(tmp_path, (tmp_path / "whole").read_bytes()[:-100])
    with h5py.File(tmp_path / "whole", "a") as file:
        del file["PartType4/Masses"]
    with pytest.raises(LabError, match="PartType4 needs a dataset Masses"):
        read_particles(tmp_path / "whole")
    h5py.File(tmp_path / "other", "w").close()
    with pytest.raises(LabError, match="not a Gadget snapshot"):
        read_particles(tmp_path / "other")


def test_a_bad_particle_is_named_by_its_place(tmp_path):
    data = gadget("<").replace(np.float32(-3.25).tobytes(), np.float32("nan").tobytes())
    with pytest.raises(LabError, match=r"particle 3 has velocity \[nan"):
        read(tmp_path, data)


def test_a_snapshot_in_several_files_is_read_whole_or_not_at_all(tmp_path):
    (tmp_path / "snap.0").write_bytes(gadget("<", files=2))
    with pytest.raises(LabError, match=r"snap\.1 is missing"):
        read_particles(tmp_path / "snap.0")
    (tmp_path / "snap.1").write_bytes(gadget("<", files=2))
    assert read_particles(tmp_path / "snap.1").mass.tolist() == 2 * MASS.tolist()


def test_hdf5_keeps_time_and_settings_and_refuses_a_newer_format(tmp_path):
    path, settings = tmp_path / "a.h5", {"softening": 0.5, "precision": "double"}
    write_particles(Particles(MASS, POSITION, VELOCITY, 1.5, settings=settings), path)
    assert_is_the_sample(read_particles(path))
    assert read_particles(path).settings == settings
    with h5py.File(path, "a") as file:
        file["labkit"].attrs["format"] = 2
    with pytest.raises(LabError, match="Upgrade labkit"):
        read_particles(path)


@pytest.mark.parametrize("name", ["a.xlsx", "nowhere/a.csv"])
def test_a_bad_destination_is_refused(tmp_path, name):
    with pytest.raises(LabError, match=r"cannot (save|write)"):
        write_particles(Particles(MASS, POSITION, VELOCITY), tmp_path / name)


def test_the_evrard_sphere_has_its_published_energy(shared, cpu):
    gas = read_particles(shared / "particles" / "gassphere_littleendian.dat")
    assert len(gas) == 1472
    assert energy(gas, device=cpu).potential == pytest.approx(-0.6520087, abs=1e-7)
    np.testing.assert_allclose(gas.internal_energy, 0.05, rtol=1e-7)


def test_bonsais_galaxy_is_near_virial_equilibrium(shared, cpu):
    galaxy = read_particles(shared / "particles" / "model3_child_compact.tipsy")
    found = energy(galaxy, softening=0.05, device=cpu)
    assert len(galaxy) == 22_000
    assert -2 * found.kinetic / found.potential == pytest.approx(1, abs=0.1)
