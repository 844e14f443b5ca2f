"""Splitting work over several devices in one process, and over MPI ranks."""

import sys

from labkit.parallel.clock import TimeSplit
from labkit.parallel.device_group import DeviceGroup, Halo, even_shares, open_device_group
from labkit.parallel.ranks import Ranks, world
from labkit.released import keep_old_names

__all__ = ["DeviceGroup", "Halo", "Ranks", "TimeSplit", "even_shares", "open_device_group", "world"]
keep_old_names(sys.modules[__name__])
