"""Reading a particle file, whose format is told from its contents, and saving a snapshot."""

import csv
from collections.abc import Callable
from pathlib import Path

import h5py

from labkit.errors import LabError
from labkit.files.writing import written_whole
from labkit.workloads.particles.gadget import gadget_byte_order, read_gadget, read_hdf5, write_hdf5
from labkit.workloads.particles.state import Particles
from labkit.workloads.particles.text import read_text, write_csv
from labkit.workloads.particles.tipsy import read_tipsy, tipsy_byte_order

_WRITERS = {".csv": write_csv, ".hdf5": write_hdf5, ".h5": write_hdf5}


def read_particles(path: str | Path, *, decimal: str | None = None) -> Particles:
    """Read a text table, or a Gadget, Gadget HDF5 or Tipsy snapshot in either byte order.

    `decimal` is a table's decimal mark, "." or ",", where a number such as 1,250 has two readings.
    """
    path = Path(path)
    try:
        with path.open("rb") as file:
            start = file.read(32)
        if h5py.is_hdf5(path):
            return read_hdf5(path)
        if tipsy_order := tipsy_byte_order(start):
            return read_tipsy(path, tipsy_order)
        if gadget_order := gadget_byte_order(start):
            return read_gadget(path, gadget_order)
        return read_text(path, decimal)
    except (LabError, csv.Error) as error:
        raise LabError(f"{path}: {error}") from error
    except OSError as error:
        raise LabError(f"cannot read {path}: {error.strerror or error}") from error


def writer_for(path: Path) -> Callable[[Particles, Path], None]:
    if path.suffix.lower() not in _WRITERS:
        raise LabError(f"cannot save {path}: end its name with {', '.join(_WRITERS)}.")
    return _WRITERS[path.suffix.lower()]


def write_particles(particles: Particles, path: str | Path) -> None:
    """Save as CSV, or as Gadget HDF5, which also keeps the time and the run's settings."""
    with written_whole(Path(path)) as draft:
        writer_for(Path(path))(particles.on_host(), draft)
