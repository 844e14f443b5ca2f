"""A prefix sum and a stable sort on the device: kernels/tree_sort.cl and tree_sort_ranges.cl."""

import numpy as np

from labkit.devices import Array, Device, Launch, Program
from labkit.rounding import ceil_div
from labkit.workloads.tree.layout import ALONE, Builder

_DIGIT_BITS = 8
_MOST_SCAN_RUNS = 1024
_SHORTEST_RUN = 1024
_SORT_WIDTH = 32


def _scan_width(device: Device) -> int:
    return 256 if device.info.kind == "gpu" else 1


def _program(device: Device) -> Program:
    sizes = {"WIDTH": _SORT_WIDTH, "SCAN_WIDTH": _scan_width(device), "RUN": _SHORTEST_RUN}
    return device.build("tree_sort.cl", sizes)


def scan_launches(device: Device, values: Array) -> list[Launch]:
    """They replace each value by the sum of those before it. The last is only written."""
    most = _MOST_SCAN_RUNS if device.info.kind == "gpu" else device.info.limits.multiprocessors
    length = ceil_div(values.size, most * _SHORTEST_RUN) * _SHORTEST_RUN
    runs = ceil_div(values.size, length)
    arguments = values, np.int32(values.size - 1), np.int32(length), device.empty(runs, np.int32)
    names = ("sum_runs", "scan_runs") if runs > 1 else ("scan_runs",)
    return [_program(device)[name].bind(runs, _scan_width(device), *arguments) for name in names]


class Sort:
    """From the 64-bit keys and the indices in `given`, into `keys` and `order`.

    Several builders, which must be CPUs, each sort one range of the keys' values.
    """

    def __init__(
        self, device: Device, keys: Array, order: Array, spare_keys: Array, builder: Builder = ALONE
    ) -> None:
        self._device, self._builder = device, builder
        self._found = np.array([0, keys.size], np.int32)
        result, spare = (keys, order), (spare_keys, device.empty(order.size, np.int32))
        if device.info.kind == "gpu":
            self.given, self._launches = result, _radix_launches(device, result, spare)
            return
        self.given = device.empty(keys.size, np.uint64), device.empty(order.size, np.int32)
        self._edges = device.empty(2, np.int32)
        place = map(np.int32, (keys.size, builder.member, builder.members))
        kernel = device.build("tree_sort_ranges.cl")["sort_range"]
        cores = device.info.limits.multiprocessors
        self._launches = [kernel.bind(cores, 1, *self.given, *place, *result, *spare, self._edges)]

    def queue(self) -> None:
        for launch in self._launches:
            launch()
        if self._builder != ALONE:
            self._device.queue_read(self._edges, self._found)

    @property
    def own(self) -> range:
        """Where this builder's keys lie among the sorted ones, once its device has finished."""
        return range(*self._found.tolist())


def _radix_launches(
    device: Device, source: tuple[Array, Array], target: tuple[Array, Array]
) -> list[Launch]:
    program, count = _program(device), source[0].size
    runs = ceil_div(count, _SHORTEST_RUN)
    table = device.empty((runs << _DIGIT_BITS) + 1, np.int32)
    scan, launches = scan_launches(device, table), []
    for shift in range(0, 64, _DIGIT_BITS):
        common = np.int32(count), np.int32(_SHORTEST_RUN), np.int32(shift), table
        launches += [
            program["count_digits"].bind(runs, _SORT_WIDTH, source[0], *common),
            *scan,
            program["move_keys"].bind(runs, _SORT_WIDTH, *source, *common, *target),
        ]
        source, target = target, source
    return launches
