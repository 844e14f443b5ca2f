"""Launching on devices that share one CPU, in an order that PoCL survives.

PoCL loads a kernel anew for a wider grid than it has had, and for the first with or without an
offset. When a launch ends, PoCL 5 releases the latest copy, whichever ran. If two devices are
running different copies, that aborts the process (`pocl_release_dlhandle_cache`).
"""

import time
from collections.abc import Callable
from typing import Any

import pyopencl as cl

from labkit.devices.info import Dim3

_POLL_SECONDS = 5e-5


class LoadedKernel:
    """One kernel and work-group shape, on all the devices of this process."""

    def __init__(self) -> None:
        self._width, self._has_offset = 0, False
        self._last_events: dict[object, Any] = {}

    def launch(self, queue: Any, items: Dim3, has_offset: bool, enqueue: Callable[[], Any]) -> Any:
        """One that may load a copy follows all earlier launches, and starts before all later."""
        may_load = max(items) > self._width or has_offset != self._has_offset
        if may_load:
            for earlier in self._last_events.values():
                earlier.wait()
            self._width, self._has_offset = max(items), has_offset
        event = self._last_events[queue] = enqueue()
        while may_load and event.command_execution_status > cl.command_execution_status.RUNNING:
            queue.flush()
            time.sleep(_POLL_SECONDS)
        return event
