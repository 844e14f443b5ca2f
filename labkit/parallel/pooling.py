"""Completing arrays of which every member of a device group has computed one part."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from labkit.devices import Array
from labkit.parallel.clock import Exchange
from labkit.parallel.device_group import DeviceGroup


@dataclass(frozen=True)
class Part:
    """The rows that one member has computed, in its own copy of an array."""

    array: Array
    rows: range

    @property
    def elements(self) -> slice:
        width = self.array.size // max(self.array.shape[0], 1)
        return slice(self.rows.start * width, self.rows.stop * width)


class Pooling:
    """The parts meet in host memory. All devices copy at once, and none is sent its own part.

    A CPU's arrays are in host memory already, so there the parts meet in the first device's.
    """

    def __init__(self, group: DeviceGroup) -> None:
        self._group = group
        self._memory = np.empty(0, np.uint8)  # kept, since new pages cost more than the copy

    def pool(self, each_device: Sequence[Sequence[Part]]) -> None:
        """Each device lists its part of the same arrays. The parts follow on from row 0."""
        finish = self.begin(each_device)
        with self._group.clock.transferring():
            finish()

    def begin(self, each_device: Sequence[Sequence[Part]]) -> Exchange:
        """As `pool`, but kernels that use none of the arrays may run during the rest of it."""
        group, arrays = self._group, [part.array for part in each_device[0]]
        lender: Any = group.devices[0] if group.devices[0].info.kind == "cpu" else None
        copied = [
            pair for pair in zip(group.devices, each_device, strict=True) if pair[0] is not lender
        ]
        with group.clock.transferring():
            wholes = list(map(lender.map, arrays)) if lender else self._room_for(arrays)
            for device, parts in copied:
                for part, whole in zip(parts, wholes, strict=True):
                    device.queue_read(part.array, whole[part.elements], part.elements.start)
            group.synchronize()

        def finish() -> None:
            for number, whole in enumerate(wholes):
                filled = group.ranks.complete(whole, each_device[-1][number].elements.stop)
                for device, parts in copied:
                    array, own = parts[number].array, parts[number].elements
                    device.queue_write(array, filled[: own.start])
                    device.queue_write(array, filled[own.stop :], own.stop)
            for device, _ in copied:
                device.synchronize()
            for whole in wholes if lender else ():
                lender.unmap(whole)

        return finish

    def _room_for(self, arrays: Sequence[Array]) -> list[np.ndarray]:
        *starts, end = accumulate((array.nbytes for array in arrays), initial=0)
        if end > self._memory.size:
            self._memory = np.empty(end, np.uint8)
        return [
            self._memory[start : start + array.nbytes].view(array.dtype)
            for start, array in zip(starts, arrays, strict=True)
        ]
