"""The vector width for kernels that include kernels/lanes.h."""

import numpy as np

from labkit.devices import Device

# A CPU with narrower registers takes such a vector in two or four, which also hides latency.
_CPU_VECTOR_BYTES = 64


def vector_lanes(device: Device, real: type[np.floating]) -> int:
    return _CPU_VECTOR_BYTES // np.dtype(real).itemsize if device.info.kind == "cpu" else 1
