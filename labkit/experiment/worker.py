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

from labkit.errors import LabError
from labkit.experiment.service import Service


def _die_with(parent: psutil.Process) -> None:
    """For rank 0, which the parent's guard does not reach in its own session.

    The launcher then ends the others, which may be on machines where the parent is unknown.
    """
    try:
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.3)
    finally:
        os._exit(1)


def serve(address: str, parent: int, ranks: int) -> None:
    world: Any = None
    if ranks > 1:
        from mpi4py import MPI

        world = MPI.COMM_WORLD
        if world.rank == 0:
            threading.Thread(target=_die_with, args=(psutil.Process(parent),), daemon=True).start()
    connection = Client(address) if world is None or world.rank == 0 else None
    service = Service()
    while True:
        try:
            request = connection.recv_bytes() if connection else b""
        except EOFError:
            return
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
