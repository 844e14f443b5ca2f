"""A process that only compiles. It imports little, so that many can start at once."""

import os
import sys
from multiprocessing.connection import Client

import cloudpickle

from labkit.errors import LabError

_POLITE = 19  # the worker, which times, must never wait for a core


def serve(address: str) -> None:
    """A request is the name of a method, and its object and arguments."""
    connection = Client(address)
    os.nice(_POLITE)
    while True:
        method, (recipe, *arguments) = cloudpickle.loads(connection.recv_bytes())
        try:
            answer = getattr(recipe, method)(*arguments)
        except Exception as error:  # the builder itself is still sound
            answer = LabError(str(error))
        connection.send(("done", answer))


if __name__ == "__main__":
    serve(sys.argv[1])
