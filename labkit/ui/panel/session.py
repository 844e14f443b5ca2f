"""The one owner of a panel's state: events go in through a queue, and views come out."""

import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from labkit.errors import unknown
from labkit.ui.panel.state import ACTIONS, State, Step
from labkit.ui.panel.view import View

_TICK_S = 0.5  # between looks at the clock, a growing file and a busy device
_FRAME_S = 0.2  # between the views of a sweep
_PATIENCE_S = 0.06  # a point that is measured within this needs no view that says "measuring"
_GRACE_S = 1  # a trial that ends within this of Stop keeps its worker, and its builds
_IDLE_S = 120  # after this, the device is let go

Event = Callable[[], object]


class Session:
    """One thread applies the events and calls `show`. A second does a step of slow work, if any.

    Events that arrive while a view is being made share the next one.
    """

    def __init__(self, state: State, show: Callable[[View], None] = lambda view: None) -> None:
        self._state, self._show = state, show
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._waiting: list[threading.Event] = []
        self._heard: dict[str, int] = {}
        self._stepping: threading.Thread | None = None
        self._wanted_at, self._showing_s, self._closed = time.monotonic(), 0.0, False
        self.view = state.view()
        show(self.view)
        self._owner = threading.Thread(target=self._own, name="labkit panel", daemon=True)
        self._owner.start()
        self._events.put(lambda: None)

    def send(self, action: str, page: str = "", serial: int = 0, **arguments: Any) -> None:
        """From any thread. A page numbers its actions, to learn which of them a view answers."""

        def act() -> None:
            self._heard[page] = serial
            if action not in ACTIONS:
                raise unknown("action", action, ACTIONS)
            getattr(self._state, action)(**arguments)

        self._events.put(act)

    def wait(self) -> View:
        """The view once all that was sent has been done, and nothing is left to measure."""
        idle = threading.Event()
        self._events.put(partial(self._waiting.append, idle))
        while self._owner.is_alive() and not idle.wait(_TICK_S):
            pass
        return self.view

    def close(self) -> None:
        """When this returns, its threads and processes have ended."""
        self._events.put(partial(setattr, self, "_closed", True))
        self._owner.join()

    def _own(self) -> None:
        ticked = time.monotonic()
        while not self._closed:
            changed = self._apply_events(_TICK_S)
            if time.monotonic() - ticked >= _TICK_S:
                changed, ticked = self._guarded(self._tick) or changed, time.monotonic()
            if self._guarded(self._start_step):
                changed, self._wanted_at = True, time.monotonic()
                if not self.view.job and self._apply_events(_PATIENCE_S):
                    self._guarded(self._start_step)
            if self._state.step and not self._state.abandoned:
                self._wanted_at = time.monotonic()
            if changed and not self._closed:
                self._publish()
                if self._events.empty():
                    self._guarded(self._state.build_ahead)
        self._shut_down()

    def _apply_events(self, seconds: float) -> bool:
        """All that are waiting, or else the first to come within so long."""
        applied = False
        with suppress(queue.Empty):
            while True:
                self._guarded(self._events.get(not applied, seconds))
                applied = True
        return applied

    def _guarded(self, event: Event) -> bool:
        """Nobody reads a thread's traceback, so the panel shows it."""
        try:
            return bool(event())
        except Exception as error:
            self._state.error = error
            return True

    def _start_step(self) -> bool:
        # Showing must leave a sweep most of the interpreter's time.
        if step := self._state.begin(max(_FRAME_S, 3 * self._showing_s)):
            if self._stepping:
                self._stepping.join()
            self._stepping = threading.Thread(None, self._run, "labkit step", [step], daemon=True)
            self._stepping.start()
        return bool(step)

    def _run(self, step: Step) -> None:
        try:
            self._events.put(partial(self._state.end, step.work()))
        except Exception as error:
            self._events.put(partial(self._state.end, error))

    def _tick(self) -> bool:
        state, unwanted_s = self._state, time.monotonic() - self._wanted_at
        if state.step and state.abandoned and unwanted_s > _GRACE_S:
            state.step.source.rest()
        elif not state.busy and unwanted_s > _IDLE_S:
            for source in state.sources:
                source.rest()
        return state.refresh() or state.source.caveat != self.view.caveat

    def _publish(self) -> None:
        state, began, heard = self._state, time.monotonic(), dict(self._heard)
        try:
            self._show(view := replace(state.view(), heard=heard))
        except Exception as error:  # the last good view says what went wrong
            view = replace(self.view, error=error, busy=state.busy, heard=heard)
            self._guarded(partial(self._show, view))
        self.view, self._showing_s = view, time.monotonic() - began
        while self._waiting and not state.busy:
            self._waiting.pop().set()

    def _shut_down(self) -> None:
        self._state.stop()
        # A step that had not yet started its worker is still to be ended, so this repeats.
        while (step := self._state.step) and self._stepping and self._stepping.is_alive():
            step.source.rest()
            self._stepping.join(0.1)
        if self._stepping:
            self._stepping.join()
        for source in self._state.sources:
            source.close()
