"""Guard zones on both sides of an array, and the checksums that show a write to any memory."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labkit.custom.host_arrays import in_memory_order, layout_of
from labkit.devices import Array, Device, Program
from labkit.devices.simulator import SimulatedDevice
from labkit.rounding import ceil_div, round_up

Span = tuple[Array, int, int]  # an array's bytes, from one place to another

_ALIGNMENT = 4096  # a multiple of what any device gives an array of its own
_LEAST_GUARD, _MOST_GUARD = 2**20, 2**24
_LOCAL_BYTES = 48 * 1024


@dataclass(frozen=True)
class Overrun:
    words: str
    nearest_bytes: int
    far: bool  # it may have gone on past the guard zone


class Guarded:
    """`array` lies in the middle of `memory`. `number` gives its guards a pattern of their own."""

    def __init__(self, device: Device, name: str, host: NDArray[Any], number: int) -> None:
        self._device, self._name = device, name
        room = (device.info.limits.max_allocation_bytes - host.nbytes) // 2 - _ALIGNMENT
        wanted = min(max(2 * host.nbytes, _LEAST_GUARD), _MOST_GUARD, room)
        self._guard = max(wanted // _ALIGNMENT, 1) * _ALIGNMENT
        self.memory = device.empty(2 * self._guard + round_up(host.nbytes, 16), np.uint8)
        self.array = device.view(self.memory, self._guard, layout_of(host))
        end = self._guard + host.nbytes
        self.body: Span = self.memory, self._guard, end
        self.guards: list[Span] = [
            (self.memory, 0, self._guard),
            (self.memory, end, self.memory.size),
        ]
        # As a float it is a signalling NaN, so that any arithmetic on it changes it. A kernel that
        # copies one array's guard into another's changes that too.
        low = 0xA5 ^ number % 64
        self._pattern = np.array([low, low ^ 0x70, 0x80 | low & 0x3F, 0x7F], np.uint8)
        self.repair()
        device.write(self.array, in_memory_order(host, self.array))

    def repair(self) -> None:
        for _, begin, end in self.guards:
            self._device.write(self.memory, self._filling(begin, end), begin)

    def overruns(self) -> list[Overrun]:
        found = []
        for after, (_, begin, end) in enumerate(self.guards):
            now = self._device.download(self.memory, begin, end - begin)
            changed = np.flatnonzero(now != self._filling(begin, end))
            if len(changed):
                away = changed if after else end - 1 - changed
                far = away.max() > self._guard // 2
                steps = np.unique(away // self.array.dtype.itemsize) + 1
                reach = f"{steps[0]:,}" if len(steps) == 1 else f"{steps[0]:,} to {steps[-1]:,}"
                words = (
                    f"it wrote {'past the end' if after else 'before the start'} of {self._name}: "
                    f"{len(steps):,} element{'s' * (len(steps) > 1)}, "
                    f"{reach}{' or more' * bool(far)} "
                    f"outside its {self.array.size:,}"
                )
                found.append(Overrun(words, int(away.min()), bool(far)))
        return found

    def _filling(self, begin: int, end: int) -> NDArray[np.uint8]:
        return np.tile(np.roll(self._pattern, -begin), ceil_div(end - begin, 4))[: end - begin]


def checksums(device: Device, spans: Sequence[Span]) -> list[int]:
    if isinstance(device, SimulatedDevice):
        return [zlib.crc32(np.ravel(a.handle, "K").view(np.uint8)[b:e].data) for a, b, e in spans]
    sums, kernel = device.zeros(len(spans), np.uint32), _inspection(device)["checksum"]
    groups, threads = _shape(device)
    for slot, (array, begin, end) in enumerate(spans):
        if begin < end:
            some = min(groups, ceil_div(end - begin, 2**14))
            arguments = array, np.uint64(begin), np.uint64(end), sums, np.uint32(slot)
            kernel.bind(some, threads, *arguments).enqueue()
    found: list[int] = device.download(sums).tolist()
    return found


def spoil_local_memory(device: Device) -> None:
    if not isinstance(device, SimulatedDevice):
        arrived = device.zeros(1, np.uint32)
        _inspection(device)["spoil_local"].bind(*_shape(device), arrived).enqueue()


def _inspection(device: Device) -> Program:
    # Some drivers keep a few bytes of local memory for themselves.
    nbytes = min(device.info.limits.shared_bytes_per_block, _LOCAL_BYTES) - 64
    threads = device.info.limits.multiprocessors if device.info.kind == "cpu" else 0
    return device.build("inspect.cl", {"WORDS": nbytes // 4, "HOST_THREADS": threads})


def _shape(device: Device) -> tuple[int, int]:
    return device.info.limits.multiprocessors * 8, 256 if device.info.kind == "gpu" else 1
