"""Gadget snapshots: the binary formats 1 and 2, and HDF5. Particles come in order of type."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, Literal, get_args

import h5py
import numpy as np

from labkit.errors import LabError
from labkit.workloads.particles.state import Particles, check_count

SNAPSHOT_FORMAT = 1
_HEADER_BYTES = 256
_LABEL_BYTES = 8
_HEADER = np.dtype(
    {
        "names": ["counts", "masses", "time", "files"],
        "formats": ["6u4", "6f8", "f8", "i4"],
        "offsets": [0, 24, 72, 124],
        "itemsize": _HEADER_BYTES,
    }
)

ByteOrder = Literal["<", ">"]
# One file's particles (a piece of a snapshot may have none), and how many files there are.
Piece = tuple[list[Particles], int]


def gadget_byte_order(start: bytes) -> ByteOrder | None:
    """NumPy's byte order mark, if a file that starts so is a binary Gadget snapshot."""
    for order in get_args(ByteOrder):
        if start[:4] == _marker(_HEADER_BYTES, order):
            return order
        if start[:8] == _marker(_LABEL_BYTES, order) + b"HEAD":
            return order
    return None


def read_gadget(path: Path, order: ByteOrder) -> Particles:
    return _read_pieces(path, lambda piece: _binary_piece(piece, order))


def read_hdf5(path: Path) -> Particles:
    return _read_pieces(path, _hdf5_piece)


def write_hdf5(particles: Particles, path: Path) -> None:
    """One Gadget particle type, in double precision, so that order and digits are kept."""
    kind = 1 if particles.internal_energy is None else 0
    counts = np.zeros(6, np.uint32)
    counts[kind] = len(particles)
    with h5py.File(path, "w") as file:
        file.create_group("Header").attrs.update(
            NumPart_ThisFile=counts,
            NumPart_Total=counts,
            NumPart_Total_HighWord=np.zeros(6, np.uint32),
            MassTable=np.zeros(6),
            Time=particles.time,
            Redshift=0.0,
            BoxSize=0.0,
            NumFilesPerSnapshot=1,
            Flag_DoublePrecision=1,
        )
        file.create_group("labkit").attrs.update({**particles.settings, "format": SNAPSHOT_FORMAT})
        group = file.create_group(f"PartType{kind}")
        group["Coordinates"] = particles.position
        group["Velocities"] = particles.velocity
        group["Masses"] = particles.mass
        group["ParticleIDs"] = np.arange(len(particles), dtype=np.uint32)
        if particles.internal_energy is not None:
            group["InternalEnergy"] = particles.internal_energy


def _read_pieces(path: Path, read: Callable[[Path], Piece]) -> Particles:
    parts, files = read(path)
    if files > 1:
        name = re.fullmatch(r"(.*)\.\d+(\.\w+)?", path.name)
        if name is None:
            raise LabError(f"this is one of {files} files. Name them NAME.0, NAME.1 and so on.")
        parts = []
        for number in range(files):
            piece = path.with_name(f"{name[1]}.{number}{name[2] or ''}")
            if not piece.is_file():
                raise LabError(f"the snapshot is in {files} files, and {piece.name} is missing.")
            parts += read(piece)[0]
    check_count(sum(map(len, parts)), "the snapshot")
    if len(parts) == 1:
        return parts[0]
    heat = [np.zeros(len(p)) if p.internal_energy is None else p.internal_energy for p in parts]
    has_gas = any(part.internal_energy is not None for part in parts)
    return replace(
        parts[0],
        mass=np.concatenate([part.mass for part in parts]),
        position=np.concatenate([part.position for part in parts]),
        velocity=np.concatenate([part.velocity for part in parts]),
        internal_energy=np.concatenate(heat) if has_gas else None,
    )


def _marker(size: int, order: str) -> bytes:
    return np.array(size, f"{order}u4").tobytes()


def _block(file: BinaryIO, order: str, name: str, sizes: tuple[int, ...], count: int = 0) -> bytes:
    """A Fortran record of one of the sizes expected, which is checked before it is read."""
    marker = file.read(4)
    if marker not in [_marker(size, order) for size in sizes]:
        fault = "is missing" if len(marker) < 4 else "does not match the header's particle counts"
        raise LabError(f"the {name} block {fault}. The file is cut off or damaged.")
    size = int(np.frombuffer(marker, f"{order}u4")[0])
    data = file.read(size)
    if len(data) < size:
        where = f", at its particle {len(data) * count // size}" if count else ""
        raise LabError(f"the file is cut off in the {name} block{where}.")
    if file.read(4) != marker:
        raise LabError(f"the {name} block has no end mark. The file is cut off or damaged.")
    return data


def _binary_piece(path: Path, order: ByteOrder) -> Piece:
    with path.open("rb") as file:
        is_labelled = file.peek(4)[:4] == _marker(_LABEL_BYTES, order)

        def block(name: str, *sizes: int, count: int = 0) -> bytes:
            if is_labelled:
                _block(file, order, name, (_LABEL_BYTES,))
            return _block(file, order, name, sizes, count)

        def reals(name: str, count: int, each: int = 1) -> np.ndarray:
            data = block(name, 4 * count * each, 8 * count * each, count=count)
            return np.frombuffer(data, f"{order}f{len(data) // count // each}")

        header = np.frombuffer(block("header", _HEADER_BYTES), _HEADER.newbyteorder(order))[0]
        counts = header["counts"].astype(np.int64)
        count, gas = int(counts.sum()), int(counts[0])
        if count == 0:
            return [], int(header["files"])
        check_count(count, "the header")
        position = reals("position", count, 3).reshape(count, 3)
        velocity = reals("velocity", count, 3).reshape(count, 3)
        block("id", 4 * count, 8 * count, count=count)
        # A zero in the header's table means that the type's masses are listed one by one.
        mass = np.repeat(header["masses"], counts)
        if listed := np.count_nonzero(mass == 0):
            mass[mass == 0] = reals("mass", int(listed))
        heat = np.pad(reals("internal energy", gas), (0, count - gas)) if gas else None
    particles = Particles(mass, position, velocity, float(header["time"]), heat)
    return [particles], int(header["files"])


def _hdf5_piece(path: Path) -> Piece:
    with h5py.File(path, "r") as file:
        if "Header" not in file:
            raise LabError("this HDF5 file has no Header group, so it is not a Gadget snapshot.")
        header = file["Header"].attrs
        files = int(np.ravel(header.get("NumFilesPerSnapshot", 1))[0])
        table = header.get("MassTable", [])
        kinds = sorted(int(name[8:]) for name in file if re.fullmatch(r"PartType\d+", name))
        types = [
            _hdf5_type(file[f"PartType{kind}"], table[kind] if kind < len(table) else 0.0)
            for kind in kinds
            if len(file[f"PartType{kind}"])
        ]
        if not types:
            return [], files
        mass, position, velocity, heat = map(np.concatenate, zip(*types, strict=True))
        promised = int(np.sum(header.get("NumPart_ThisFile", len(mass))))
        if promised != len(mass):
            raise LabError(f"the header counts {promised:,} particles; the file has {len(mass):,}.")
        time = float(np.ravel(header.get("Time", 0.0))[0])
        has_gas = "PartType0/InternalEnergy" in file
        settings = _settings(file)
    return [Particles(mass, position, velocity, time, heat if has_gas else None, settings)], files


def _hdf5_type(group: h5py.Group, common_mass: float) -> list[np.ndarray]:
    def column(name: str, shape: tuple[int, ...], default: float | None = None) -> np.ndarray:
        if name not in group and default is not None:
            return np.full(shape, default)
        if name not in group or group[name].shape != shape:
            raise LabError(f"{group.name} needs a dataset {name} of shape {shape}.")
        return group[name][...]

    count = len(group.get("Coordinates", group.get("Velocities", [0])))
    check_count(max(count, 1), group.name)
    return [
        column("Masses", (count,), common_mass or None),
        column("Coordinates", (count, 3)),
        column("Velocities", (count, 3)),
        column("InternalEnergy", (count,), 0.0),
    ]


def _settings(file: h5py.File) -> dict[str, float | str]:
    saved = file["labkit"].attrs if "labkit" in file else {}
    if saved.get("format", SNAPSHOT_FORMAT) > SNAPSHOT_FORMAT:
        raise LabError(
            f"this snapshot has format {saved['format']}; this labkit reads up to "
            f"{SNAPSHOT_FORMAT}. Upgrade labkit."
        )
    return {name: np.asarray(value).item() for name, value in saved.items() if name != "format"}
