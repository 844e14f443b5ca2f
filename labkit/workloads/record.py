"""Makes the recordings in data/ again: `python -m labkit.workloads.record FOLDER [NAME ...]`.

A NAME is a recording's, or the start of several. Each workload lists its own in recordings.py.
"""

import sys
import time
from pathlib import Path

from labkit.custom.recordings import lesson_recordings
from labkit.experiment.recording import Recording, record
from labkit.experiment.registry import parts


def recordings(names: list[str]) -> list[Recording]:
    starts = tuple(names or [""])
    found = [recording for module in parts("recordings") for recording in module.RECORDINGS]
    return [each for each in found if each.name.startswith(starts)] + lesson_recordings(starts)


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    for recording in recordings(sys.argv[2:]) or sys.exit("no recording has such a name"):
        start = time.perf_counter()
        results = record(recording, folder)
        print(f"{recording.name}: {results} in {time.perf_counter() - start:.0f} s", flush=True)
