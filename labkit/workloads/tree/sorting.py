"""A prefix sum and a radix sort on the device: kernels/tree_sort.cl."""

import numpy as np

from labkit.devices import Array, Device, Launch, Program
from labkit.rounding import ceil_div

_DIGIT_BITS = 8
_MOST_SCAN_RUNS = 1024
_SHORTEST_RUN = 1024


def _widths(device: Device) -> tuple[int, int]:
    """Of the sort's work-groups, and of the scan's."""
    return (32, 256) if device.info.kind == "gpu" else (1, 1)


def _program(device: Device) -> Program:
    width, scan_width = _widths(device)
    sizes = {"WIDTH": width, "SCAN_WIDTH": scan_width, "RUN": _SHORTEST_RUN}
    return device.build("tree_sort.cl", sizes)


def _runs(device: Device, count: int, most: int) -> tuple[int, np.int32]:
    """How many runs to cut the input into, and their length."""
    if device.info.kind != "gpu":
        most = device.info.limits.multiprocessors
    length = ceil_div(count, most * _SHORTEST_RUN) * _SHORTEST_RUN
    return ceil_div(count, length), np.int32(length)


def scan_launches(device: Device, values: Array) -> list[Launch]:
    """They replace each value by the sum of those before it. The last is only written."""
    program, (_, width) = _program(device), _widths(device)
    runs, length = _runs(device, values.size, _MOST_SCAN_RUNS)
    arguments = values, np.int32(values.size - 1), length, device.empty(runs, np.int32)
    return [program[name].bind(runs, width, *arguments) for name in ("sum_runs", "scan_runs")]


def sort_launches(device: Device, keys: Array, order: Array, spare_keys: Array) -> list[Launch]:
    """They sort 64-bit keys in place, stably, and move `order` with them."""
    program, (width, _) = _program(device), _widths(device)
    runs, length = _runs(device, keys.size, most=keys.size)
    table = device.empty((runs << _DIGIT_BITS) + 1, np.int32)
    scan, launches = scan_launches(device, table), []
    source, target = (keys, order), (spare_keys, device.empty(order.size, np.int32))
    for shift in range(0, 64, _DIGIT_BITS):
        common = np.int32(keys.size), length, np.int32(shift), table
        launches += [
            program["count_digits"].bind(runs, width, source[0], *common),
            *scan,
            program["move_keys"].bind(runs, width, *source, *common, *target),
        ]
        source, target = target, source
    return launches
