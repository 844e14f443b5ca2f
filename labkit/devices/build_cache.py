"""Builds on disk, so that one process can compile what another launches, today or tomorrow."""

import hashlib
import json
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from labkit import folders
from labkit.errors import LabError
from labkit.files.writing import written_whole

MOST_BYTES = 2**30
_PRUNE_ONE_IN = 32  # builds


def cached(key: object, make: Callable[[], Any]) -> Any:
    """What `make` gives, which JSON can hold. The key's repr covers all that decides it."""
    name = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
    path = folders.cache("builds") / name
    with suppress(OSError, ValueError, zlib.error):
        found = json.loads(zlib.decompress(path.read_bytes()))
        os.utime(path)
        return found
    made = make()
    with suppress(LabError), written_whole(path) as draft:  # a full disk only costs time
        draft.write_bytes(zlib.compress(json.dumps(made).encode(), 1))
    if int(name, 16) % _PRUNE_ONE_IN == 0:
        prune(path.parent, MOST_BYTES)
    return made


def prune(folder: Path, most_bytes: int) -> None:
    """Keep the builds that were used last."""
    files = []
    for path in folder.iterdir():
        with suppress(FileNotFoundError):  # other processes prune too
            files.append((path.stat(), path))
    for facts, path in sorted(files, key=lambda file: -file[0].st_mtime):
        most_bytes -= facts.st_size
        if most_bytes < 0:
            path.unlink(missing_ok=True)
