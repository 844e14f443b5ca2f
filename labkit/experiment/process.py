"""The parent's handle on a worker process."""

import io
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import cloudpickle
import psutil

from labkit.devices.numba_cuda import reduce_dispatcher
from labkit.devices.recipes.triton_python import reduce_triton
from labkit.devices.watchdog import watchdog_message
from labkit.errors import LabError, install_command, require

_START_S = 120
_POLL_S = 0.05
_LOG_TAIL = 600
_MOST_OUTPUT = 2**24
_LONGEST_SOCKET_FOLDER = 70  # a socket's whole path may have about 100 bytes
# Its input ends when this process does, however that comes. A thread in the worker could not be
# relied on to notice, since a hung kernel may hold Python's lock.
_GUARD = "read _; kill -9 -$0"
# A launcher's word to this process. A worker that had it would take itself for the same rank.
_OF_A_RANK = ("PMI_", "PMIX_", "OMPI_COMM_WORLD_", "SLURM_STEP_NUM_TASKS")
# Without these, Open MPI refuses root, as on most rented machines, and more ranks than cores.
_OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


class Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        for reduce in (reduce_dispatcher, reduce_triton):
            if (reduced := reduce(value)) is not NotImplemented:
                return reduced
        return super().reducer_override(value)


def pickled(value: object, pickler: type[Pickler] = Pickler) -> memoryview:
    stream = io.BytesIO()
    try:
        pickler(stream).dump(value)
    except (pickle.PicklingError, TypeError) as error:
        raise LabError(f"the experiment cannot be sent to its worker process: {error}.") from error
    return stream.getbuffer()


class WorkerLost(Exception):
    """The worker is gone. `status` is crashed or timeout."""

    def __init__(self, status: str, message: str, ended_by: int | None = None) -> None:
        super().__init__(message)
        self.status, self.ended_by = status, ended_by  # the signal, if one ended it


class Refused(LabError):
    """The worker raised a LabError, and was ended."""


def _of_a_rank(name: str) -> bool:
    return name.startswith(_OF_A_RANK) and "_MCA_" not in name  # those are a site's settings


def _launcher(ranks: int) -> list[str]:
    if ranks == 1:
        return []
    require("mpi4py", "mpi")
    search = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    if not (mpiexec := shutil.which("mpiexec", path=search)):
        raise LabError(
            f"{ranks} ranks need mpiexec, which is missing. Run {install_command('mpi')}."
        )
    return [mpiexec, "-n", str(ranks)]


def _end(process: subprocess.Popen[bytes], guard: subprocess.Popen[bytes], folder: Path) -> None:
    guard.kill()
    guard.communicate()
    with suppress(psutil.NoSuchProcess):
        if process.poll() is None:
            # mpiexec puts its ranks in sessions of their own.
            for child in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    child.kill()
    process.kill()
    process.wait()
    shutil.rmtree(folder, ignore_errors=True)


class Worker:
    """It ends when closed, when collected, and when this process ends in any way."""

    MODULE = "labkit.experiment.worker"

    def __init__(
        self,
        ranks: int = 1,
        environment: Mapping[str, str] | None = None,
        *,
        under: Sequence[str] = (),
        module: str = MODULE,
    ) -> None:
        """`under` is a command that starts it, such as a sanitizer's."""
        self.ranks, self.trials, self._under = ranks, 0, under
        command = [*under, *_launcher(ranks), sys.executable, "-m", module]
        short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_SOCKET_FOLDER
        # Only this user can enter the folder, and so only this user can reach the socket.
        folder = Path(tempfile.mkdtemp(prefix="labkit-", dir=None if short else "/tmp"))
        address = str(folder / "socket")
        path = os.pathsep.join(entry or str(Path.cwd()) for entry in sys.path)
        outside = {k: v for k, v in os.environ.items() if not _of_a_rank(k)}
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it is read after the worker ends)
        weakref.finalize(self, self._log.close).atexit = False  # a thread may still be reading it
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(address)
            listener.listen(1)
            self._process = subprocess.Popen(
                [*command, address, str(os.getpid()), str(ranks)],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=_OPEN_MPI | outside | {"PYTHONPATH": path} | dict(environment or {}),
                start_new_session=True,  # so that Ctrl-C reaches only the parent
            )
            guard = subprocess.Popen(
                ["/bin/sh", "-c", _GUARD, str(self._process.pid)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            self.close = weakref.finalize(self, _end, self._process, guard, folder)
            self._wait(lambda: bool(wait([listener], _POLL_S)), _START_S)
            self._connection = Connection(listener.accept()[0].detach())
        shutil.rmtree(folder)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(self, method: str, *arguments: object, timeout_s: float = _START_S) -> Any:
        try:
            self._connection.send_bytes(pickled((method, arguments)))
            self._wait(lambda: self._connection.poll(_POLL_S), timeout_s)
            outcome, value = self._connection.recv()
        except (EOFError, ConnectionError):
            raise self._crash() from None
        except BaseException:
            self.close()  # its reply would otherwise answer the next request
            raise
        if outcome == "done":
            return value
        if self._under:
            self.finish()
        # After an error a CUDA context may be poisoned, and only a new process mends that.
        self.close()
        if watchdog := watchdog_message(value):
            raise WorkerLost("timeout", watchdog)
        raise Refused(value) if outcome == "refused" else WorkerLost("crashed", value)

    def finish(self) -> None:
        """Let it end by itself, so that what it runs under can print its report."""
        self._connection.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(10)
        self.close()

    def output(self) -> str:
        """The start of what it has printed."""
        return os.pread(self._log.fileno(), _MOST_OUTPUT, 0).decode(errors="replace")

    def _wait(self, ready: Callable[[], bool], timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        while not ready():
            if self._process.poll() is not None:
                raise self._crash()
            if time.monotonic() > deadline:
                self.close()
                raise WorkerLost("timeout", f"it did not finish within {timeout_s:g} s")

    def _crash(self) -> WorkerLost:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        self.close()
        code = self._process.returncode
        cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - _LOG_TAIL, 0))
        words = self._log.read().decode(errors="replace").strip()
        return WorkerLost(
            "crashed", f"the worker ended ({cause}). {words}".strip(), -code if code < 0 else None
        )
