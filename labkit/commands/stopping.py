"""SIGTERM and Ctrl-C as a request to stop, which a solver meets once it can save its state."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from labkit.parallel import Ranks

# `timeout` and some launchers deliver one signal twice, and that must not count as insisting.
_ECHO_SECONDS = 0.5


class StopRequest:
    """`status` is 0 until a stop is agreed. Then it is the exit status that a shell would give."""

    def __init__(self, ranks: Ranks) -> None:
        self.status = 0
        self._ranks, self._signal, self._heard_at = ranks, 0, 0.0

    def asked(self, among: Ranks | None = None) -> bool:
        """Whether any rank has been signalled. All must ask together, and so stop alike.

        `among` is for a part of the job that works without the rest.
        """
        if number := max((among or self._ranks).allgather(self._signal)):
            self.status = 128 + number
        return bool(self.status)

    def _hear(self, number: int, _: object) -> None:
        if not self._signal:
            self._signal, self._heard_at = number, time.monotonic()
            if self._ranks.rank == 0:
                # `print` fails if the signal came in the middle of another.
                os.write(2, b"\nStopping at the next chance to save. Ctrl-C now stops at once.\n")
        elif number == signal.SIGINT and time.monotonic() - self._heard_at > _ECHO_SECONDS:
            raise KeyboardInterrupt


@contextmanager
def stop_on_signal(ranks: Ranks) -> Iterator[StopRequest]:
    """Inside this, SIGTERM and the first Ctrl-C end nothing: the solver must ask the request."""
    request = StopRequest(ranks)
    is_main = threading.current_thread() is threading.main_thread()  # no other may set a handler
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    before = {number: signal.signal(number, request._hear) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def stopped_path(out: Path | None, command: str, suffix: str) -> Path:
    """Where a stopped run saves. It is not `out`, which a script would take for the run's end."""
    named = out or Path(command)
    return named.with_name(f"{named.stem}-stopped{suffix}")
