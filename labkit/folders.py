"""Where labkit's own files are."""

import atexit
import functools
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs

from labkit.errors import LabError

_PACKAGE = Path(__file__).parent
# A wheel holds these folders inside the package; a checkout holds them beside it.
_ROOT = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent

DATA = _ROOT / "data"
KERNELS = _ROOT / "kernels"
NOTEBOOKS = _ROOT / "notebooks"


def cache(name: str) -> Path:
    """A folder, created on demand, for things that can be made again."""
    chosen = os.environ.get("LABKIT_CACHE")
    folder = (Path(chosen) if chosen else user_cache() / "labkit") / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise LabError(
            f"cannot make {folder}: {error.strerror}. Set LABKIT_CACHE to a folder of yours."
        ) from error
    return folder


@functools.cache
def user_cache() -> Path:
    """Under a home that cannot be written, it is a temporary folder, for the drivers too."""
    folder = platformdirs.user_cache_path()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    folder = Path(tempfile.mkdtemp(prefix="labkit-cache-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.environ["XDG_CACHE_HOME"] = str(folder)
    os.environ.setdefault("CUPY_CACHE_DIR", str(folder / "cupy"))
    return folder
