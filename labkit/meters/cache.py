"""Emptying a device's cache, for cold runs."""

from functools import cache

import numpy as np

from labkit.devices import Device, Launch


def empty_cache(device: Device) -> None:
    _eviction(device).enqueue()


@cache
def _eviction(device: Device) -> Launch:
    limits = device.info.limits
    nbytes = min(max(4 * limits.cache_bytes, 2**25), limits.max_allocation_bytes // 4)
    groups = nbytes // 16 // 256
    buffer = device.zeros(groups * 256 * 4, np.int32)
    return device.build("timer.cl")["evict"].bind(groups, 256, buffer)
