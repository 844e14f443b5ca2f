"""Tasks that only let time pass, for measuring a runtime."""

import functools
from typing import Any

import numpy as np
from numba import cfunc

from labkit.tasks.graph import Program
from labkit.tasks.intrinsics import now_ns
from labkit.tasks.kernel import Kernel


def _spin(context: Any, kind: int, nanoseconds: int, step: int, place: int) -> int:
    if nanoseconds:
        deadline = now_ns() + nanoseconds
        while now_ns() < deadline:
            pass
    return 1


@functools.cache
def spin_kernel() -> Kernel:
    """Each call keeps its core busy for as many nanoseconds as its first argument says."""
    return Kernel(cfunc(Kernel.SIGNATURE, cache=True)(_spin).ctypes)


def stepped_program(steps: int, width: int, call_seconds: float = 0.0) -> Program:
    """Steps of `width` independent calls, where each step waits for the whole of the last."""
    program = Program(["spin"])
    results = program.handles(steps + 1, 1)
    program.submit(
        "spin",
        round(call_seconds * 1e9),
        np.arange(steps)[:, None],
        np.arange(width),
        reads=[results[:-1]],
        contributes=[results[1:]],
    )
    return program
