"""The worker process: it owns the device, and measures what its parent asks for.

A request is a method's name and arguments. Under MPI, rank 0 passes each one on to all ranks.
"""

import os
import sys
import threading
import time
import traceback
from multiprocessing.connection import Client
from typing import Any

import cloudpickle
import psutil

from labkit.devices import DeviceInfo, host, open_device, twin
from labkit.devices.ceilings import Ceilings, ceilings
from labkit.errors import CompileError, LabError
from labkit.experiment.experiment import Experiment, Workbench
from labkit.experiment.measure import measure
from labkit.experiment.parameter import Config
from labkit.experiment.trial import Trial
from labkit.meters.instruments import missing_metrics
from labkit.meters.meter import Settings


class Service:
    def __init__(self, ranks: int) -> None:
        self._ranks = ranks

    def open(self, experiment: Experiment, info: DeviceInfo) -> None:
        self._experiment, self._info = experiment, info
        self._workbench = Workbench(open_device(info))

    def survey(self, settings: Settings) -> tuple[Ceilings | None, dict[str, str]]:
        """The device's ceilings, and why any metric will be missing."""
        device = open_device(self._info)
        roofs = None if self._info.backend == host.BACKEND else ceilings(device)
        return roofs, missing_metrics(device, settings)

    def trial(self, config: Config, settings: Settings, timeline: bool) -> Trial:
        if config.get("backend") in self._experiment.backends and (
            info := twin(self._info, config["backend"])
        ):
            self._workbench.device = open_device(info)
        try:
            return measure(self._experiment, self._workbench, config, settings, timeline)
        except CompileError as error:
            return Trial(config, "compile_error", message=str(error))
        except LabError as error:
            if self._ranks > 1:
                raise  # the other ranks may be waiting for this one
            # A driver can report an earlier illegal access as a refused launch. This raises then.
            self._workbench.device.synchronize()
            return Trial(config, "invalid", message=str(error))


def _die_with(parent: psutil.Process) -> None:
    try:
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.3)
    finally:
        os._exit(1)


def serve(address: str, parent: int, ranks: int) -> None:
    threading.Thread(target=_die_with, args=(psutil.Process(parent),), daemon=True).start()
    world: Any = None
    if ranks > 1:
        from mpi4py import MPI

        world = MPI.COMM_WORLD
    connection = Client(address) if world is None or world.rank == 0 else None
    service = Service(ranks)
    while True:
        request = connection.recv_bytes() if connection else b""
        if world is not None:
            request = _share(world, request)
        reply: tuple[str, Any]
        try:
            method, arguments = cloudpickle.loads(request)
            reply = "done", getattr(service, method)(*arguments)
        except LabError as error:
            reply = "refused", str(error)
        except Exception as error:
            traceback.print_exc()
            reply = "failed", f"{type(error).__name__}: {error}"
        if connection:
            connection.send(reply)
        elif reply[0] != "done":
            print(f"rank {world.rank}: {reply[1]}", file=sys.stderr, flush=True)
            world.Abort(1)


def _share(world: Any, request: bytes) -> bytes:
    # A blocking broadcast would keep every idle rank spinning on a core.
    arrived = world.Ibarrier()
    while not arrived.Test():
        time.sleep(0.005)
    shared: bytes = world.bcast(request)
    return shared


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
