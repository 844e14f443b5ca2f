"""The order in which the runs on one Dask worker get a device."""

import itertools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_POLL_S = 0.1


class Line:
    """Urgent turns go first, and otherwise the earliest. A thread may take its own turn again."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._numbers = itertools.count()
        self._tickets: list[tuple[bool, int]] = []
        self._holder: int | None = None

    @contextmanager
    def turn(self, urgent: bool, waiting: Callable[[int], None]) -> Iterator[None]:
        """During a wait, `waiting` is told again and again how many go first. It may raise."""
        if self._holder == threading.get_ident():
            yield
            return
        with self._changed:
            self._tickets.append(ticket := (not urgent, next(self._numbers)))
            try:
                while self._before(ticket):
                    if not self._changed.wait_for(lambda: not self._before(ticket), _POLL_S):
                        waiting(self._before(ticket))
                self._holder = threading.get_ident()
            finally:
                self._tickets.remove(ticket)
                self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._holder = None
                self._changed.notify_all()

    def _before(self, ticket: tuple[bool, int]) -> int:
        return (self._holder is not None) + sum(other < ticket for other in self._tickets)
