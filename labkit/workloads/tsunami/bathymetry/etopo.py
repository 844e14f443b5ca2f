"""The one download: ETOPO1 for the whole globe at 10 arc minutes."""

from pathlib import Path

from labkit.errors import LabError, require


def fetch_etopo() -> Path:
    """The 2.7 MB NetCDF file, which Ensaio downloads once, verifies and keeps."""
    ensaio = require("ensaio", "etopo")
    try:
        return Path(ensaio.fetch_earth_topography(version=1))
    # Pooch raises ValueError for a bad checksum, and every error of Requests is an OSError.
    except (OSError, ValueError) as error:
        raise LabError(
            f"ETOPO could not be downloaded ({type(error).__name__}: {error}). Try again when "
            "online, or give read_grid a grid of your own, such as a GEBCO or ETOPO NetCDF file."
        ) from error
