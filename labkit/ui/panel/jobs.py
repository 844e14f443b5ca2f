"""A panel's slow work, done in a thread so that the notebook stays free."""

import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from labkit.experiment.runner import Interrupted
from labkit.ui.panel.source import Steps

_GRACE_S = 1  # a trial that ends within this of Stop keeps its worker, and its builds
_IDLE_S = 120


@dataclass
class Job:
    name: str
    plan: Callable[[], Steps]
    total: int = 0
    done: int = 0
    steps: Iterator[object] | None = None
    since: float = field(default_factory=time.monotonic)  # the end of its first step

    @property
    def seconds_left(self) -> float | None:
        """The first step is left out, since it pays for starting and compiling."""
        if self.done < 2:
            return None
        return (time.monotonic() - self.since) / (self.done - 1) * max(self.total - self.done, 0)


class Jobs:
    """One long job at a time, and between its steps the latest of any errands.

    `changed` is called after each step, with any error. `rest` is called to end a step that
    outlasts Stop, and when there has been nothing to do for a while.
    """

    def __init__(
        self, changed: Callable[[Exception | None], None], rest: Callable[[], None]
    ) -> None:
        self._changed, self._rest = changed, rest
        self._turn = threading.Condition()
        self._errand: Callable[[], object] | None = None
        self._thread: threading.Thread | None = None
        self._step: object = None  # stands for the step in progress
        self._closed = False
        self.job: Job | None = None

    @property
    def busy(self) -> bool:
        return bool(self.job or self._errand or self._step)

    def ask(self, errand: Callable[[], object]) -> None:
        with self._turn:
            self._errand = errand
            self._wake()

    def start(self, name: str, plan: Callable[[], Steps]) -> None:
        with self._turn:
            self.job = Job(name, plan)
            self._wake()

    def stop(self) -> None:
        with self._turn:
            self.job = self._errand = None
            if step := self._step:
                timer = threading.Timer(_GRACE_S, lambda: self._step is step and self._rest())
                timer.daemon = True
                timer.start()

    def wait(self, seconds: float | None = None) -> bool:
        with self._turn:
            return self._turn.wait_for(lambda: not self.busy, seconds)

    def close(self) -> None:
        with self._turn:
            self._closed, self.job, self._errand = True, None, None
            self._turn.notify_all()
        # A step that had not yet started its worker is still to be ended.
        while self._step and self._thread is not threading.current_thread():
            self._rest()
            self.wait(0.1)

    def _wake(self) -> None:
        if self._thread is None and not self._closed:
            self._thread = threading.Thread(target=self._work, name="labkit jobs", daemon=True)
            self._thread.start()
        self._turn.notify_all()

    def _work(self) -> None:
        while True:
            with self._turn:
                self._turn.wait_for(lambda: self.busy or self._closed, _IDLE_S)
                if self._closed or not self.busy:
                    self._thread = None
                    self._rest()
                    return
                errand, job, self._errand, self._step = self._errand, self.job, None, object()
            error = None
            try:
                if errand:
                    errand()
                elif job:
                    self._advance(job)
            except Interrupted:
                pass
            except Exception as raised:  # nobody reads a thread's traceback, so the panel shows it
                error = raised
                self._finish(job)
            with self._turn:
                self._step = None
                self._changed(error)
                self._turn.notify_all()

    def _advance(self, job: Job) -> None:
        if job.steps is None:
            job.total, job.steps = job.plan()
        elif next(job.steps, job) is job:
            self._finish(job)
        else:
            job.done += 1
            job.since = time.monotonic() if job.done == 1 else job.since

    def _finish(self, job: Job | None) -> None:
        with self._turn:
            if self.job is job:
                self.job = None
