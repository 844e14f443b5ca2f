"""What each lesson costs on one core, from empty caches: `python -m labkit.bench.lessons`."""

import os
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from labkit.folders import NOTEBOOKS

_CACHES = ("LABKIT_CACHE", "NUMBA_CACHE_DIR", "POCL_CACHE_DIR", "XDG_CACHE_HOME")


def _bytes_held(process: psutil.Process) -> int:
    """By it and its descendants, with each shared page counted once."""
    total = 0
    for each in (process, *process.children(recursive=True)):
        with suppress(psutil.Error):
            total += each.memory_full_info().pss
    return total


def cost(lesson: Path) -> tuple[float, int]:
    """Seconds and peak bytes. The process that runs the notebook stands in for Jupyter's server."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "jupyter", "execute", shutil.copy(lesson, folder)]
        caches = {name: f"{folder}/{name}" for name in _CACHES}
        began, peak = time.perf_counter(), 0
        process = psutil.Popen(command, env=os.environ | caches | {"POCL_MAX_PTHREAD_COUNT": "1"})
        process.cpu_affinity(process.cpu_affinity()[:1])
        while process.poll() is None:
            peak = max(peak, _bytes_held(process))
            time.sleep(0.1)
        if process.returncode:
            sys.exit(f"{lesson.name} failed")
        return time.perf_counter() - began, peak


if __name__ == "__main__":
    for path in [*map(Path, sys.argv[1:])] or sorted(NOTEBOOKS.glob("*.ipynb")):
        seconds, peak = cost(path)
        print(f"| {path.stem} | {seconds:.0f} | {peak / 1e6:.0f} |", flush=True)
