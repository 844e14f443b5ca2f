"""Reading results from any file that labkit knows: its own, Kernel Tuner's, T4 or CSV."""

import csv
import gzip
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

from labkit.errors import LabError
from labkit.experiment.importers.csv_log import read_csv_log
from labkit.experiment.importers.tuner_json import read_tuner_json
from labkit.experiment.results import Results
from labkit.experiment.results_file import read_results

_OURS = re.compile(r'\s*\{.*"format"\s*:\s*\d')
_PEEK_CHARACTERS = 2**16


def read_any(path: Path, metrics: Sequence[str] = ()) -> Results:
    """The contents decide the format. `metrics` names columns of a CSV that were measured."""
    kind = Path(path.name.removesuffix(".gz")).suffix.lower()
    try:
        opener = gzip.open if path.suffix == ".gz" else open
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            start = file.read(_PEEK_CHARACTERS)
            file.seek(0)
            if not start.strip():
                raise LabError("it is empty")
            if not start.lstrip().startswith("{"):
                if kind in (".json", ".jsonl"):
                    raise LabError("it is not a JSON object, since it does not begin with {")
                return read_csv_log(file, path, metrics)
            if not _OURS.match(start) and kind != ".jsonl":
                return read_tuner_json(file, path)
    except LabError as error:
        raise LabError(f"cannot read {path}: {error}.") from error
    except UnicodeDecodeError as error:
        raise LabError(f"cannot read {path}: it is not UTF-8 text. Save it as UTF-8.") from error
    except (gzip.BadGzipFile, EOFError, zlib.error, csv.Error) as error:
        raise LabError(f"cannot read {path}: it is damaged ({error}).") from error
    except OSError as error:
        raise LabError(f"cannot read {path}: {error.strerror}.") from error
    return read_results(path)
