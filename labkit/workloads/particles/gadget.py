"""Gadget snapshots: the binary formats 1 and 2, and HDF5. Particles come in order of type."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple, get_args

import h5py
import numpy as np

from labkit.errors import LabError
from labkit.workloads.particles.header import read_header
from labkit.workloads.particles.state import (
    GAS,
    QUANTITIES,
    Particles,
    check_count,
    check_room,
    usual_type,
)

SNAPSHOT_FORMAT = 1
_HEADER_BYTES = 256
_LABEL_BYTES = 8
_HEADER = np.dtype(
    [
        *(("counts", "6u4"), ("masses", "6f8"), ("Time", "f8"), ("Redshift", "f8")),
        *(("flags and totals", "V36"), ("files", "i4")),
        *((name, "f8") for name in ("BoxSize", "Omega0", "OmegaLambda", "HubbleParam")),
        ("padding", "V96"),
    ]
)
_DATASETS = {
    "mass": "Masses",
    "position": "Coordinates",
    "velocity": "Velocities",
    "ids": "ParticleIDs",
    "internal_energy": "InternalEnergy",
    "density": "Density",
    "smoothing_length": "SmoothingLength",
}

ByteOrder = Literal["<", ">"]
Columns = dict[str, np.ndarray]  # by the fields of Particles


class _Piece(NamedTuple):
    """One file of a snapshot. It may hold no particles."""

    parts: list[Columns]
    files: int
    attributes: dict[str, Any]
    settings: dict[str, float | str]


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
    """In double precision, so that every digit is kept."""
    count, settings = len(particles), particles.settings
    types = np.full(count, usual_type(particles)) if particles.types is None else particles.types
    counts = np.bincount(types.astype(int), minlength=6).astype(np.uint32)
    columns = {name: getattr(particles, name) for name in _DATASETS}
    if particles.ids is None:
        columns["ids"] = np.arange(count, dtype=np.uint32)
    with h5py.File(path, "w") as file:
        header = file.create_group("Header").attrs
        header.update(
            NumPart_ThisFile=counts,
            NumPart_Total=counts,
            NumPart_Total_HighWord=np.zeros_like(counts),
            MassTable=np.zeros(len(counts)),
            Time=particles.time,
            Redshift=0.0,
            BoxSize=max(float(settings.get(f"box_{axis}", 0)) for axis in "xyz"),
            NumFilesPerSnapshot=1,
            Flag_DoublePrecision=1,
        )
        header.update(particles.header)
        file.create_group("labkit").attrs.update({**settings, "format": SNAPSHOT_FORMAT})
        if (types[1:] < types[:-1]).any():
            file["labkit/places"] = np.argsort(np.argsort(types, kind="stable"))
        for kind in np.flatnonzero(counts):
            rows = types == kind
            for name, values in columns.items():
                if values is None:
                    continue
                # Other types than gas have its quantities only if a run took them for gas.
                if name not in QUANTITIES or kind == GAS or values[rows].any():
                    file[f"PartType{kind}/{_DATASETS[name]}"] = values[rows]


def _read_pieces(path: Path, read: Callable[[Path], _Piece]) -> Particles:
    parts, files, attributes, saved = read(path)
    if files > 1:
        name = re.fullmatch(r"(.*)\.\d+(\.\w+)?", path.name)
        if name is None:
            raise LabError(f"this is one of {files} files. Name them NAME.0, NAME.1 and so on.")
        parts = []
        for number in range(files):
            piece = path.with_name(f"{name[1]}.{number}{name[2] or ''}")
            if not piece.is_file():
                raise LabError(f"the snapshot is in {files} files, and {piece.name} is missing.")
            parts += read(piece).parts
    check_count(sum(len(part["mass"]) for part in parts), "the snapshot")
    header, stated = read_header(attributes)
    time = float(np.ravel(attributes.get("Time", 0.0))[0])
    return Particles(**_joined(parts), time=time, settings={**stated, **saved}, header=header)


def _joined(parts: list[Columns]) -> dict[str, Any]:
    """A gas's quantities are zero for the parts that lack them. Ids count only if all have them."""
    for name in QUANTITIES:
        if any(name in part for part in parts):
            parts = [{name: np.zeros(len(part["mass"]))} | part for part in parts]
    if len(parts) == 1:
        return parts[0]
    names = [name for name in parts[0] if all(name in part for part in parts)]
    return {name: np.concatenate([part[name] for part in parts]) for name in names}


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


def _binary_piece(path: Path, order: ByteOrder) -> _Piece:
    with path.open("rb") as file:
        is_labelled = file.peek(4)[:4] == _marker(_LABEL_BYTES, order)

        def block(name: str, *sizes: int, count: int = 0) -> bytes:
            if is_labelled:
                _block(file, order, name, (_LABEL_BYTES,))
            return _block(file, order, name, sizes, count)

        def numbers(name: str, count: int, each: int = 1, kind: str = "f") -> np.ndarray:
            data = block(name, 4 * count * each, 8 * count * each, count=count)
            size = len(data) // count // each
            return np.frombuffer(data, f"{order}{kind}{size}").astype(f"{kind}{size}", copy=False)

        header = np.frombuffer(block("header", _HEADER_BYTES), _HEADER.newbyteorder(order))[0]
        attributes = {name: header[name] for name in _HEADER.names or ()}
        counts, files = header["counts"].astype(np.int64), int(header["files"])
        count, gas = int(counts.sum()), int(counts[GAS])
        if count == 0:
            return _Piece([], files, attributes, {})
        check_room(count, "the header")
        columns = {
            "position": numbers("position", count, 3).reshape(count, 3),
            "velocity": numbers("velocity", count, 3).reshape(count, 3),
            "ids": numbers("id", count, kind="u"),
            "types": np.repeat(np.arange(len(counts), dtype=np.int8), counts),
        }
        # A zero in the header's table means that the type's masses are listed one by one.
        mass = columns["mass"] = np.repeat(header["masses"], counts)
        if listed := np.count_nonzero(mass == 0):
            mass[mass == 0] = numbers("mass", int(listed))
        if gas:
            columns["internal_energy"] = np.pad(numbers("internal energy", gas), (0, count - gas))
    return _Piece([columns], files, attributes, {})


def _hdf5_piece(path: Path) -> _Piece:
    with h5py.File(path, "r") as file:
        if "Header" not in file:
            raise LabError("this HDF5 file has no Header group, so it is not a Gadget snapshot.")
        settings = _settings(file)
        groups = [file[name] for name in ("Parameters", "Units", "Header") if name in file]
        attributes = {name: value for group in groups for name, value in group.attrs.items()}
        table = attributes.get("MassTable", [])
        kinds = sorted(int(name[8:]) for name in file if re.fullmatch(r"PartType\d+", name))
        parts = [
            _hdf5_type(file[f"PartType{kind}"], kind, table[kind] if kind < len(table) else 0.0)
            for kind in kinds
            if len(file[f"PartType{kind}"])
        ]
        count = sum(len(part["mass"]) for part in parts)
        if parts and (promised := int(np.sum(attributes.get("NumPart_ThisFile", count)))) != count:
            raise LabError(f"the header counts {promised:,} particles; the file has {count:,}.")
        if "labkit/places" in file:
            places = file["labkit/places"][...]
            # Another program may have taken particles out, and left this as it was.
            if np.array_equal(np.sort(places), np.arange(count)):
                parts = [{name: values[places] for name, values in _joined(parts).items()}]
    files = int(np.ravel(attributes.get("NumFilesPerSnapshot", 1))[0])
    return _Piece(parts, files, attributes, settings)


def _hdf5_type(group: h5py.Group, kind: int, common_mass: float) -> Columns:
    count = len(group.get("Coordinates", group.get("Velocities", [0])))
    check_room(max(count, 1), group.name)
    columns: Columns = {"types": np.full(count, kind)}
    if common_mass:
        columns["mass"] = np.full(count, common_mass)
    for name, dataset in _DATASETS.items():
        shape = (count, 3) if name in ("position", "velocity") else (count,)
        if dataset in group and group[dataset].shape == shape:
            columns[name] = group[dataset][...]
        elif dataset in group or name not in ("ids", *QUANTITIES, *columns):
            raise LabError(f"{group.name} needs a dataset {dataset} of shape {shape}.")
    return columns


def _settings(file: h5py.File) -> dict[str, float | str]:
    saved = file["labkit"].attrs if "labkit" in file else {}
    if saved.get("format", SNAPSHOT_FORMAT) > SNAPSHOT_FORMAT:
        raise LabError(
            f"this snapshot has format {saved['format']}; this labkit reads up to "
            f"{SNAPSHOT_FORMAT}. Upgrade labkit."
        )
    return {name: np.asarray(value).item() for name, value in saved.items() if name != "format"}
