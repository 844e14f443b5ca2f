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
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import cloudpickle
import psutil

from labkit.devices.numba_cuda import reduce_dispatcher
from labkit.errors import LabError, install_command, require

_START_S = 120
_POLL_S = 0.05
_LOG_TAIL = 600
# Without these, Open MPI refuses root, as on most rented machines, and more ranks than cores.
_OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        reduced = reduce_dispatcher(value)
        return super().reducer_override(value) if reduced is NotImplemented else reduced


def _pickled(value: object) -> memoryview:
    stream = io.BytesIO()
    try:
        _Pickler(stream).dump(value)
    except (pickle.PicklingError, TypeError) as error:
        raise LabError(f"the experiment cannot be sent to its worker process: {error}.") from error
    return stream.getbuffer()


class WorkerLost(Exception):
    """The worker is gone. `status` is crashed or timeout."""

    def __init__(self, status: str, message: str) -> None:
        super().__init__(message)
        self.status = status


class Refused(LabError):
    """The worker raised a LabError, and was ended."""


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


def _end(process: subprocess.Popen[bytes], folder: Path) -> None:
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

    def __init__(self, ranks: int = 1, environment: dict[str, str] | None = None) -> None:
        self.ranks = ranks
        command = [*_launcher(ranks), sys.executable, "-m", "labkit.experiment.worker"]
        # Only this user can enter the folder, and so only this user can reach the socket.
        folder = Path(tempfile.mkdtemp(prefix="labkit-"))
        address = str(folder / "socket")
        path = os.pathsep.join(entry or str(Path.cwd()) for entry in sys.path)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the worker)
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(address)
            listener.listen(1)
            self._process = subprocess.Popen(
                [*command, address, str(os.getpid()), str(ranks)],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env=_OPEN_MPI | dict(os.environ) | {"PYTHONPATH": path} | (environment or {}),
                start_new_session=True,  # so that Ctrl-C reaches only the parent
            )
            self.close = weakref.finalize(self, _end, self._process, folder)
            self._wait(lambda: bool(wait([listener], _POLL_S)), _START_S)
            self._connection = Connection(listener.accept()[0].detach())
        shutil.rmtree(folder)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(self, method: str, *arguments: object, timeout_s: float = _START_S) -> Any:
        try:
            self._connection.send_bytes(_pickled((method, arguments)))
            self._wait(lambda: self._connection.poll(_POLL_S), timeout_s)
            outcome, value = self._connection.recv()
        except (EOFError, ConnectionError):
            raise self._crash() from None
        except BaseException:
            self.close()  # its reply would otherwise answer the next request
            raise
        if outcome == "done":
            return value
        # After an error a CUDA context may be poisoned, and only a new process mends that.
        self.close()
        raise Refused(value) if outcome == "refused" else WorkerLost("crashed", value)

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
        return WorkerLost("crashed", f"the worker ended ({cause}). {words}".strip())
