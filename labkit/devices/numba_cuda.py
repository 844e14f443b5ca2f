"""Numba CUDA kernels, compiled to PTX and launched like any other kernel.

That costs a tenth of Numba's own launch, and lets the meters treat every kernel alike.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from labkit.devices.device import Argument, Array, Device, Kernel
from labkit.devices.ptx import Capability
from labkit.devices.simulator import SIMULATOR, SimulatedKernel
from labkit.errors import CompileError, require

_OPTIONS = ("fastmath", "launch_bounds", "lineinfo")


def numba_ptx(function: Any, arguments: Sequence[Argument], capability: Capability) -> str:
    """PTX for a function, with or without `@cuda.jit`, and these arguments' types."""
    cuda = require("numba.cuda", "cuda")
    from numba.cuda.typing.typeof import typeof

    signature = tuple(
        typeof(np.empty((1,) * len(a.shape), a.dtype) if isinstance(a, Array) else a)
        for a in arguments
    )
    given = getattr(function, "targetoptions", {})
    options = {name: given[name] for name in _OPTIONS if given.get(name)}
    try:
        ptx: str = cuda.compile_ptx(
            getattr(function, "py_func", function), signature, cc=capability, **options
        )[0]
    except Exception as error:  # Numba reports a bad kernel through many types
        raise CompileError(str(error)) from error
    return ptx


def numba_kernel(device: Device, function: Any, arguments: Sequence[Argument]) -> Kernel:
    if device.info == SIMULATOR:
        return SimulatedKernel(device, function)
    from labkit.devices.cuda import CudaDevice, CudaProgram

    assert isinstance(device, CudaDevice)
    kinds = tuple((a.dtype, len(a.shape), isinstance(a, Array)) for a in arguments)
    program = device.built(
        (function, kinds),
        lambda: CudaProgram(device, numba_ptx(function, arguments, device.capability), _marshal),
    )
    assert isinstance(program, CudaProgram)
    (entry,) = program.resources
    return program[entry]


def reduce_dispatcher(value: Any) -> Any:
    """For pickling: a `@cuda.jit` function is decorated again where it arrives, which may be the
    simulator. Gives NotImplemented for anything else."""
    if type(value).__name__ not in ("CUDADispatcher", "FakeCUDAKernel"):
        return NotImplemented
    given = getattr(value, "targetoptions", {"device": getattr(value, "_device", False)})
    options = {name: given[name] for name in (*_OPTIONS, "device") if given.get(name)}
    return _jit, (value.py_func, options)


def _jit(function: Any, options: dict[str, Any]) -> Any:
    return require("numba.cuda", "cuda").jit(**options)(function)


def _marshal(argument: Argument) -> Sequence[Any]:
    """Numba passes an array as two null pointers, size, item size, data, shape and strides."""
    if isinstance(argument, np.complexfloating):
        return argument.real, argument.imag
    if not isinstance(argument, Array):
        return (argument,)
    head = (0, 0, argument.size, argument.dtype.itemsize, argument.handle.data.ptr)
    return [np.uint64(word) for word in (*head, *argument.shape, *argument.handle.strides)]
