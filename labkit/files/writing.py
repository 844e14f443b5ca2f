"""Writing a file whole or not at all, and keeping the one that it replaces."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from labkit.errors import LabError


def check_writable(path: Path) -> None:
    """Refuse, before a long computation, a path that `written_whole` would refuse after it."""
    with _draft_of(path):
        pass


@contextmanager
def written_whole(path: Path, on_kept: Callable[[Path], None] | None = None) -> Iterator[Path]:
    """Gives a draft of the same name, which takes the place of `path` if all goes well.

    With `on_kept`, a file that is already there is kept, as `run.old1.csv`, `run.old2.csv` and so
    on, and `on_kept` is told the name.
    """
    with _draft_of(path) as draft:
        yield draft
        if draft == path:
            return
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        target = path.resolve()
        if target.exists():
            shutil.copymode(target, draft)
            if on_kept:
                on_kept(target.rename(_numbered(target)))
        draft.replace(target)


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """It lies in a hidden folder, so that nobody takes a killed writer's draft for a result."""
    try:
        if path.is_dir():
            raise LabError(f"cannot write {path}: it is a folder. Name a file.")
        if path.exists() and not os.access(path, os.W_OK):
            raise LabError(f"cannot write {path}: it is read-only. Choose another name.")
        if path.exists() and not path.is_file():
            yield path  # a pipe or a device must not be replaced
            return
        folder = path.resolve().parent  # a link keeps leading to the file
        with TemporaryDirectory(prefix=".labkit-unfinished-", dir=folder) as hidden:
            draft = Path(hidden, path.name)
            draft.touch()
            yield draft
    except OSError as error:
        raise LabError(f"cannot write {path}: {error.strerror or error}.") from error


def _numbered(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}.old{number}") for number in count(1))
    return next(name for name in names if not os.path.lexists(name))
