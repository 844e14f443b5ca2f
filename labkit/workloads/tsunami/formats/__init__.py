"""Grid files. Each reader describes its file as a `Raster`, and reads values only when asked."""

from pathlib import Path

from labkit.errors import LabError
from labkit.files.text import reading
from labkit.workloads.tsunami.formats.netcdf import SIGNATURES, open_netcdf
from labkit.workloads.tsunami.formats.raster import Raster
from labkit.workloads.tsunami.formats.text_grid import open_text_grid
from labkit.workloads.tsunami.formats.xyz import open_xyz

_FORMATS = "NetCDF, ESRI ASCII, GeoClaw topotype 2 or 3, Surfer ASCII and xyz"


def open_raster(path: Path, variable: str | None = None, decimal: str | None = None) -> Raster:
    """Tell the format from the contents, since .grd, .asc and .txt each stand for several."""
    with reading(path), path.open("rb") as file:
        start = file.read(512)
    if start.startswith(SIGNATURES):
        return open_netcdf(path, variable)
    if b"\0" in start or not start.strip():
        what = "is binary, compressed or UTF-16" if start.strip() else "is empty"
        raise LabError(f"{path} {what}. Grids can be {_FORMATS}, with text saved as UTF-8.")
    return open_text_grid(path, decimal) or open_xyz(path, decimal)
