"""Opening a text file, and naming it in whatever goes wrong."""

import csv
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from labkit.errors import LabError


def open_text(path: Path, errors: str = "surrogateescape") -> TextIO:
    """By default a byte that is not UTF-8 is kept: harmless in a remark, and never a digit."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding="utf-8-sig", errors=errors)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except LabError as error:
        raise LabError(f"cannot read {path}: {str(error).removesuffix('.')}.") from error
    except UnicodeDecodeError as error:
        raise LabError(f"cannot read {path}: it is not UTF-8 text. Save it as UTF-8.") from error
    except (gzip.BadGzipFile, EOFError, zlib.error, csv.Error) as error:
        raise LabError(f"cannot read {path}: it is damaged ({error}).") from error
    except OSError as error:
        raise LabError(f"cannot read {path}: {error.strerror}.") from error
