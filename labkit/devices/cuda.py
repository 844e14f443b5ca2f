"""The CUDA back end: CuPy for memory, launches and events."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import cupy
import numpy as np
from cupy.cuda import runtime
from numpy.typing import NDArray

from labkit.devices.cuda_staging import WORTH_STAGING_BYTES, Staging
from labkit.devices.device import Argument, Array, Device, Kernel, Program, Resources
from labkit.devices.info import DeviceInfo, Dim3
from labkit.devices.ptx import Capability, assemble, compile_cuda
from labkit.errors import LaunchError, unknown

Marshal = Callable[[Argument], Sequence[Any]]

_DEFAULT_SHARED_BYTES = 48 * 1024
_HOLD_NS = np.uint64(120_000)


def _as_c(argument: Argument) -> Sequence[Any]:
    return (argument.handle if isinstance(argument, Array) else argument,)


class CudaDevice(Device):
    def __init__(self, info: DeviceInfo) -> None:
        super().__init__(info)
        assert info.limits.compute_capability is not None
        self.capability: Capability = info.limits.compute_capability
        self.index = int(info.id.partition(":")[2])
        cupy.cuda.Device(self.index).use()
        runtime.free(0)  # creates the context
        self._staging = Staging(self.index)

    def synchronize(self) -> None:
        runtime.deviceSynchronize()

    def time_ms(
        self,
        run: Callable[[], object],
        repeats: int = 1,
        before: Callable[[], object] | None = None,
    ) -> list[float]:
        hold = self.build("timer.cl")["hold"].bind(1, 1, _HOLD_NS)
        events = [(cupy.cuda.Event(), cupy.cuda.Event()) for _ in range(repeats)]
        ahead_of_hold = None
        for turn, (start, stop) in enumerate(events):
            if before:
                before()
            # Keeps the GPU waiting while the host queues the run, or a short kernel's time would
            # be mostly Python's. An earlier hold that is yet to begin does as well.
            if ahead_of_hold is None or ahead_of_hold.done:
                hold.enqueue()
                ahead_of_hold = events[turn - 1][1] if turn else None
            start.record()
            run()
            stop.record()
        self.synchronize()
        return [cupy.cuda.get_elapsed_time(start, stop) for start, stop in events]

    def _build(self, source: str, defines: dict[str, str], portable: bool) -> Program:
        return CudaProgram(self, compile_cuda(source, defines, self.capability, portable=portable))

    def _allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        try:
            return cupy.empty(shape, dtype)
        except cupy.cuda.memory.OutOfMemoryError as error:
            raise LaunchError(f"{self.info.name}: {error} Use a smaller size.") from error

    def _write(self, array: Array, host: NDArray[Any], offset: int) -> None:
        if host.nbytes >= WORTH_STAGING_BYTES:
            self._staging.copy(array.handle.data + offset, host, to_device=True)
        else:
            (array.handle.data + offset).copy_from_host(host.ctypes.data, host.nbytes)

    def _read(self, array: Array, host: NDArray[Any], offset: int) -> None:
        if host.nbytes >= WORTH_STAGING_BYTES:
            self._staging.copy(array.handle.data + offset, host, to_device=False)
        else:
            (array.handle.data + offset).copy_to_host(host.ctypes.data, host.nbytes)

    def _copy(self, target: Array, source: Array, nbytes: int, to: int, at: int) -> None:
        (target.handle.data + to).copy_from_device_async(source.handle.data + at, nbytes)

    def _fill(self, array: Array, byte: int) -> None:
        array.handle.data.memset_async(byte, array.nbytes)


class CudaProgram(Program):
    """PTX, loaded. `marshal` turns one argument into the parameters that its compiler expects."""

    def __init__(self, device: CudaDevice, ptx: str, marshal: Marshal = _as_c) -> None:
        super().__init__()
        self.device, self.ptx, self.marshal = device, ptx, marshal
        assembled = assemble(ptx, device.capability)
        self.resources = assembled.resources
        self.module = cupy.cuda.Module()
        self.module.load(assembled.cubin)

    def _kernel(self, name: str) -> Kernel:
        # Without extern "C", C++ spells the name as _Z, its length, the name and its types.
        for entry in self.resources:
            if entry == name or entry.startswith(f"_Z{len(name)}{name}"):
                return CudaKernel(self, entry)
        raise unknown("kernel", name, self.resources)


class CudaKernel(Kernel):
    def __init__(self, program: CudaProgram, name: str) -> None:
        self.device, self.name, self._program = program.device, name, program
        self.function = program.module.get_function(name)
        self._max_threads = cupy.cuda.driver.funcGetAttribute(
            cupy.cuda.driver.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, self.function.ptr
        )
        # The assembler's report leaves out shared arrays declared outside a kernel, as Numba's are.
        shared_bytes = cupy.cuda.driver.funcGetAttribute(
            cupy.cuda.driver.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, self.function.ptr
        )
        self._resources = replace(program.resources[name], shared_bytes=shared_bytes)

    def _bind(
        self,
        grid: Dim3,
        block: Dim3,
        arguments: tuple[Argument, ...],
        shared_bytes: int,
        extra: Array | None,
    ) -> Callable[[], object]:
        resources = self.resources()
        if math.prod(block) > self._max_threads:
            raise LaunchError(
                f"block {block} has {math.prod(block)} threads; this kernel, with "
                f"{resources.registers} registers a thread, allows {self._max_threads}."
            )
        if shared_bytes and shared_bytes + resources.shared_bytes > _DEFAULT_SHARED_BYTES:
            info = self.device.info
            info.check_launch(grid, block, shared_bytes + resources.shared_bytes)
            cupy.cuda.driver.funcSetAttribute(
                self.function.ptr,
                cupy.cuda.driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                info.limits.shared_bytes_per_block - resources.shared_bytes,
            )
        values = [value for argument in arguments for value in self._program.marshal(argument)]
        if extra is not None:
            values.append(extra.handle)
        return partial(self.function, grid, block, tuple(values), shared_bytes)

    def resources(self) -> Resources:
        return self._resources

    def rewritten(self, rewrite: Callable[[str], str]) -> Kernel:
        program = self._program
        return program.device.built(
            (program, rewrite),
            lambda: CudaProgram(program.device, rewrite(program.ptx), program.marshal),
        )[self.name]
