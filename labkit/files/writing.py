"""Writing a file whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from labkit.errors import LabError


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Gives a draft with the same ending, which takes the place of `path` if all goes well."""
    try:
        target = path.resolve()  # a link keeps leading to the file
        if target.is_dir():
            raise LabError(f"cannot write {path}: it is a folder.")
        draft = target.with_name(f".labkit-{secrets.token_hex(4)}{path.suffix[:16]}")
        draft.touch(exist_ok=False)
        try:
            yield draft
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise LabError(f"cannot write {path}: {error.strerror or error}.") from error
