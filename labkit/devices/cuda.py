"""The CUDA back end: CuPy for memory, launches and events."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import cupy
import numpy as np
from cuda.bindings import driver
from cupy.cuda import runtime
from numpy.typing import NDArray

from labkit.devices.cuda_staging import WORTH_STAGING_BYTES, Staging
from labkit.devices.device import Argument, Array, Device, Kernel, Program, Resources
from labkit.devices.info import DeviceInfo, Dim3
from labkit.devices.ptx import Assembled, Capability, assemble, compile_cuda
from labkit.devices.whole_program import assemble_whole
from labkit.errors import LaunchError, unknown

Marshal = Callable[[Argument], Sequence[Any]]

_DEFAULT_SHARED_BYTES = 48 * 1024
_HOLD_NS = np.uint64(120_000)


def _as_c(argument: Argument) -> Sequence[Any]:
    if isinstance(argument, Array):
        return (argument.handle,)
    assert isinstance(argument, np.generic)
    # CuPy knows only NumPy's own numbers, and passes an array of one element by value.
    return (
        argument
        if _known(argument.dtype)
        else np.frombuffer(argument.tobytes(), f"V{argument.nbytes}"),
    )


def _known(dtype: np.dtype[Any]) -> bool:
    return issubclass(dtype.type, np.number | np.bool_) and dtype.type.__module__ == "numpy"


class CudaDevice(Device):
    def __init__(self, info: DeviceInfo) -> None:
        super().__init__(info)
        assert info.limits.compute_capability is not None
        self.capability: Capability = info.limits.compute_capability
        self.index = int(info.id.partition(":")[2])
        self.select()
        runtime.free(0)  # creates the context
        self._staging = Staging(self.index)

    def select(self) -> None:
        """CUDA works on the GPU that the thread chose last, which may be another."""
        runtime.setDevice(self.index)

    def allocate_exactly(self) -> None:
        cupy.cuda.set_allocator(None)

    def synchronize(self) -> None:
        self.select()
        runtime.deviceSynchronize()

    def time_ms(
        self,
        run: Callable[[], object],
        repeats: int = 1,
        before: Callable[[], object] | None = None,
    ) -> list[float]:
        self.select()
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
        ptx = partial(compile_cuda, source, defines, self.capability, portable=portable)
        whole = assemble_whole(source, defines, self.capability) if portable else None
        return CudaProgram(self, ptx(), assembled=whole, lined=partial(ptx, line_info=True))

    def _allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        self.select()
        try:
            return (
                cupy.empty(shape, dtype)
                if _known(dtype)
                else cupy.empty((*shape, dtype.itemsize), np.uint8)
            )
        except cupy.cuda.memory.OutOfMemoryError as error:
            raise LaunchError(f"{self.info.name}: {error} Use a smaller size.") from error

    def _view(self, memory: Array, offset: int, like: Array) -> Any:
        start = memory.handle.data + offset
        if _known(like.dtype):
            return cupy.ndarray(like.shape, like.dtype, start, like.strides)
        return cupy.ndarray(like.nbytes, np.uint8, start)

    def write(self, array: Array, host: NDArray[Any], start: int = 0) -> None:
        """`host` may also be a CuPy array on this GPU."""
        if not isinstance(host, cupy.ndarray):
            super().write(array, host, start)
            return
        self.select()
        values = cupy.ascontiguousarray(host, array.dtype)
        self.copy(array, Array(values, values.shape, array.dtype), target_start=start)

    queue_write = write

    def _await_stream(self) -> None:
        """Kernels go to CuPy's current stream, which a copy may not wait for by itself."""
        self.select()
        cupy.cuda.get_current_stream().synchronize()

    def _write(self, array: Array, host: NDArray[Any], offset: int) -> None:
        self._await_stream()
        if host.nbytes >= WORTH_STAGING_BYTES:
            self._staging.copy(array.handle.data + offset, host, to_device=True)
        else:
            (array.handle.data + offset).copy_from_host_async(host.ctypes.data, host.nbytes)
            self._await_stream()

    def _read(self, array: Array, host: NDArray[Any], offset: int) -> None:
        self._await_stream()
        if host.nbytes >= WORTH_STAGING_BYTES:
            self._staging.copy(array.handle.data + offset, host, to_device=False)
        else:
            (array.handle.data + offset).copy_to_host(host.ctypes.data, host.nbytes)

    def _copy(self, target: Array, source: Array, nbytes: int, to: int, at: int) -> None:
        self.select()
        (target.handle.data + to).copy_from_device_async(source.handle.data + at, nbytes)

    def _fill(self, array: Array, byte: int) -> None:
        self.select()
        array.handle.data.memset_async(byte, array.nbytes)


class CudaProgram(Program):
    """PTX, loaded. `marshal` turns one argument into the parameters that its compiler expects, and
    `lined` gives the same PTX with line numbers, if it lacks them."""

    def __init__(
        self,
        device: CudaDevice,
        ptx: str,
        marshal: Marshal = _as_c,
        options: Sequence[str] = (),
        assembled: Assembled | None = None,
        lined: Callable[[], str] | None = None,
    ) -> None:
        super().__init__()
        self.device, self.ptx, self.marshal, self.options = device, ptx, marshal, options
        self.lined = cache(lined or (lambda: ptx))
        assembled = assembled or assemble(ptx, device.capability, options)
        self.cubin, self.resources = assembled.cubin, assembled.resources
        self.entries = re.findall(r"\.entry\s+([\w$]+)", ptx)
        self.symbols: dict[str, NDArray[Any]] = {}
        device.select()
        self.module = cupy.cuda.Module()
        self.module.load(self.cubin)

    def set_symbol(self, name: str, values: NDArray[Any]) -> None:
        """Fill the start of a `__constant__` or `__device__` variable, named as in the PTX."""
        failed, address, room = driver.cuModuleGetGlobal(self.module.ptr, name.encode())
        if failed:
            return  # this configuration does not use it
        if values.nbytes > room:
            raise LaunchError(f"{name} holds {room:,} bytes, and was given {values.nbytes:,}.")
        self.symbols[name] = values
        self.device.select()
        runtime.memcpy(int(address), values.ctypes.data, values.nbytes, runtime.memcpyHostToDevice)

    def _kernel(self, name: str) -> Kernel:
        # Without extern "C", C++ spells the name as _Z, its length, the name and its types.
        for entry in self.entries:
            if entry == name or entry.startswith(f"_Z{len(name)}{name}"):
                return CudaKernel(self, entry)
        raise unknown("kernel", name, self.entries)


class CudaKernel(Kernel):
    def __init__(self, program: CudaProgram, name: str) -> None:
        self.device, self.name, self.program = program.device, name, program
        program.device.select()
        self.function = program.module.get_function(name)
        self._max_threads, registers, local_bytes, shared_bytes = (
            cupy.cuda.driver.funcGetAttribute(
                getattr(cupy.cuda.driver, f"CU_FUNC_ATTRIBUTE_{what}"), self.function.ptr
            )
            for what in (
                "MAX_THREADS_PER_BLOCK",
                "NUM_REGS",
                "LOCAL_SIZE_BYTES",
                "SHARED_SIZE_BYTES",
            )
        )
        # The assembler's report leaves out shared arrays declared outside a kernel, as Numba's are.
        reported = program.resources.get(name) or Resources(registers, local_bytes, 0)
        self._resources = replace(reported, shared_bytes=shared_bytes)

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
            self.program.device.select()
            info = self.device.info
            info.check_launch(grid, block, shared_bytes + resources.shared_bytes)
            cupy.cuda.driver.funcSetAttribute(
                self.function.ptr,
                cupy.cuda.driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                info.limits.shared_bytes_per_block - resources.shared_bytes,
            )
        values = [value for argument in arguments for value in self.program.marshal(argument)]
        if extra is not None:
            values.append(extra.handle)
        select, passed = self.program.device.select, tuple(values)

        def enqueue() -> None:
            select()
            self.function(grid, block, passed, shared_bytes)

        return enqueue

    def resources(self) -> Resources:
        return self._resources

    def lined_ptx(self) -> str:
        return self.program.lined()

    def rewritten(self, rewrite: Callable[[str], str], options: Sequence[str] = ()) -> Kernel:
        """`options` are further ones for the assembler."""
        program = self.program
        if rewrite not in program.rewrites:
            with self.device.spending("compile"):
                ptx, options = rewrite(program.ptx), [*program.options, *options]
                made = CudaProgram(program.device, ptx, program.marshal, options)
            for symbol in program.symbols.items():
                made.set_symbol(*symbol)
            program.rewrites[rewrite] = made
        return program.rewrites[rewrite][self.name]
