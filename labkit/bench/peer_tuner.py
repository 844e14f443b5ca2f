"""Kernel Tuner on a GPU, for the benchmarks of sweeps."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any
from unittest import mock

from labkit.errors import require
from labkit.experiment import Config
from labkit.meters.timing import REPEATS


def tune_kernel(index: int, configs: Sequence[Config], *leading: Any, **options: Any) -> list[Any]:
    """Its trials of exactly these configurations. `leading` are its arguments up to the space."""
    tuner, runtime = require("kernel_tuner", "peers"), require("cupy", "cuda").cuda.runtime
    wanted = {tuple(config.values()) for config in configs}
    values = {name: sorted({config[name] for config in configs}) for name in configs[0]}
    listed = require("constraint", "peers").FunctionConstraint(lambda *config: config in wanted)
    properties = runtime.getDeviceProperties(index)
    # CuPy reads the card's UUID as a C string, and Kernel Tuner fails if that is not 16 bytes.
    properties["uuid"] = properties["uuid"][:16].ljust(16, b"\0")
    whole_uuid = mock.patch.object(runtime, "getDeviceProperties", return_value=properties)
    settings = {"iterations": REPEATS, "lang": "cupy", "device": index, "quiet": True}
    with whole_uuid, redirect_stdout(sys.stderr):
        trials: list[Any] = tuner.tune_kernel(
            *leading, values, restrictions=[listed], **settings, **options
        )[0]
    return trials
