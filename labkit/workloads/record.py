"""Makes the recordings in data/ again: `python -m labkit.workloads.record FOLDER [NAME ...]`.

A NAME is a recording's, or the start of several. Each workload lists its own in recordings.py.
"""

import importlib
import sys
import time
from pathlib import Path

from labkit.experiment.recording import Recording, record
from labkit.workloads import folders_with


def recordings(names: list[str]) -> list[Recording]:
    workloads = {name.partition("-")[0] for name in names}
    modules = [
        importlib.import_module(f"labkit.workloads.{folder}.recordings")
        for folder in folders_with("recordings")
        if folder in workloads or not names
    ]
    starts = tuple(names or [""])
    return [r for module in modules for r in module.RECORDINGS if r.name.startswith(starts)]


if __name__ == "__main__":
    for recording in recordings(sys.argv[2:]) or sys.exit("no recording has such a name"):
        start = time.perf_counter()
        results = record(recording, Path(sys.argv[1]))
        print(f"{recording.name}: {results} in {time.perf_counter() - start:.0f} s", flush=True)
