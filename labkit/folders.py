"""Where labkit's own files are."""

import os
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).parent
# A wheel holds these folders inside the package; a checkout holds them beside it.
_ROOT = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent

DATA = _ROOT / "data"
KERNELS = _ROOT / "kernels"
NOTEBOOKS = _ROOT / "notebooks"


def cache(name: str) -> Path:
    """A folder, created on demand, for things that can be made again."""
    folder = Path(os.environ.get("LABKIT_CACHE") or platformdirs.user_cache_dir("labkit")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
