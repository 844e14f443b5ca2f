"""Paths as users give them."""

import errno
import os
from pathlib import Path

from labkit.errors import LabError


def user_path(given: str | os.PathLike[str]) -> Path:
    """A leading ~ is expanded only where it names a home, so `~log.csv` is a file's name."""
    path = Path(os.path.expanduser(given))  # noqa: PTH111, since Path.expanduser raises
    try:
        path.lstat()
    except ValueError as error:
        raise LabError(f"{str(path)!r} cannot be a file's name: {error}.") from error
    except OSError as error:
        if error.errno == errno.ENAMETOOLONG:
            raise LabError(
                f"the name {str(path)[:40]}… is too long for a file: it has "
                f"{len(str(path))} characters. Choose a shorter one."
            ) from error
    return path
