"""StarPU with its `prio` scheduler, as in the talk, through a small bridge in C."""

import atexit
import ctypes
import functools
import hashlib
import os
import shlex
import shutil
import subprocess
import threading
from pathlib import Path

import numpy as np

from labkit import folders
from labkit.errors import LabError, LaunchError
from labkit.files.writing import written_whole
from labkit.tasks.graph import Graph
from labkit.tasks.job import Job, in_threads

_SOURCE = Path(__file__).with_name("starpu_bridge.c")
_PACKAGES = ("starpu-1.4", "starpu-1.3")

# A process has one StarPU. It stays up between runs, paused, because starting it is slow.
_lock = threading.Lock()
_workers_up = 0


@functools.cache
def _package() -> str | None:
    if shutil.which("pkg-config") and shutil.which("cc"):
        for package in _PACKAGES:
            if subprocess.run(["pkg-config", "--exists", package]).returncode == 0:
                return package
    return None


def installed() -> bool:
    return _package() is not None


@functools.cache
def _bridge() -> ctypes.CDLL:
    package = _package()
    if package is None:
        raise LaunchError(
            "the starpu runtime needs StarPU, pkg-config and a C compiler. On Debian or Ubuntu, "
            "run: apt install libstarpu-dev pkg-config gcc"
        )
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", package], text=True)
    version = subprocess.check_output(["pkg-config", "--modversion", package])
    digest = hashlib.sha256(_SOURCE.read_bytes() + flags.encode() + version).hexdigest()
    folder = folders.cache("starpu")
    library = folder / f"bridge-{digest[:16]}.so"
    if not library.exists():
        # Several ranks may build at once, so the library appears whole or not at all.
        with written_whole(library) as built:
            command = ["cc", "-O2", "-shared", "-fPIC", str(_SOURCE), "-o", str(built)]
            result = subprocess.run(command + shlex.split(flags), capture_output=True, text=True)
            if result.returncode:
                raise LabError(f"the bridge to {package} did not compile:\n{result.stderr}")

    os.environ.setdefault("STARPU_HOME", str(folder))
    os.environ.setdefault("STARPU_SILENT", "1")
    # Bound workers would all take the first cores, whatever other ranks are there.
    os.environ.setdefault("STARPU_WORKERS_NOBIND", "1")
    bridge = ctypes.CDLL(str(library))
    bridge.execute.argtypes = [ctypes.c_void_p, *[ctypes.c_int64] * 2, *[ctypes.c_void_p] * 4]
    atexit.register(_shut_down)
    return bridge


def most_workers() -> int:
    """The limit that this StarPU was built with."""
    return int(_bridge().most_workers())


def _shut_down() -> None:
    global _workers_up
    if _workers_up:
        _bridge().finish()
        _workers_up = 0


def _start(workers: int) -> None:
    global _workers_up
    if workers > most_workers():
        raise LaunchError(
            f"this StarPU was built for at most {most_workers()} CPU workers, not {workers}. "
            "Use fewer, or build it with --enable-maxcpus."
        )
    _shut_down()
    started = _bridge().start(workers)
    if started < 0:
        raise LaunchError(f"StarPU did not start: {os.strerror(-started)}.")
    _workers_up = started
    if started != workers:
        raise LaunchError(f"StarPU started {started} workers, not {workers}. Unset STARPU_NCPU.")


def execute(graph: Graph, job: Job, workers: int) -> None:
    shared = (job.calls, job.first_call, job.state, job.records)
    fields = np.array([job.function, job.context, *(a.ctypes.data for a in shared)], np.uintp)
    submitted = np.zeros(graph.nodes, np.uintp)
    arrays = (graph.priority, graph.first_predecessor, graph.predecessors, submitted)

    def submit_and_wait() -> None:
        with _lock:
            if _workers_up != workers:
                _start(workers)
            addresses = [array.ctypes.data for array in arrays]
            status = _bridge().execute(fields.ctypes.data, len(graph), graph.nodes, *addresses)
        if status:
            raise LaunchError(f"StarPU refused a task: {os.strerror(-status)}.")

    in_threads(job, [submit_and_wait])
