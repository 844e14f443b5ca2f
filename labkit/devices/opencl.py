"""The OpenCL back end, through PyOpenCL."""

import math
import uuid
import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from labkit.devices.build_cache import cached
from labkit.devices.corners import opencl_prefix
from labkit.devices.device import (
    Argument,
    Array,
    Device,
    Kernel,
    Launch,
    LocalMemory,
    Program,
    Resources,
    raw_bytes,
)
from labkit.devices.info import DeviceInfo, Dim3
from labkit.devices.opencl_driver import event_tick_ns
from labkit.devices.pocl_launches import LoadedKernel
from labkit.devices.ptx import parse_report, with_shared_placed
from labkit.devices.source import with_marked_lines
from labkit.errors import CompileError, LaunchError, unknown

_REFUSALS = {
    cl.status_code.INVALID_WORK_GROUP_SIZE,
    cl.status_code.INVALID_WORK_ITEM_SIZE,
    cl.status_code.INVALID_GLOBAL_WORK_SIZE,
    cl.status_code.OUT_OF_RESOURCES,
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
}
_START, _END = cl.profiling_info.START, cl.profiling_info.END
_LOADED: defaultdict[object, LoadedKernel] = defaultdict(LoadedKernel)


class OpenCLDevice(Device):
    """One that `shares_cpu` runs beside others of this process, on the same processor."""

    def __init__(self, info: DeviceInfo, handle: Any, shares_cpu: bool = False) -> None:
        super().__init__(info)
        self.handle, self.shares_cpu = handle, shares_cpu
        self.context = cl.Context([handle])
        # Left to itself, the queue takes the context's device: in PoCL 3, a sub-device's parent.
        self.queue = cl.CommandQueue(
            self.context, handle, properties=cl.command_queue_properties.PROFILING_ENABLE
        )
        self.events: list[Any] | None = None  # collects launches' events while it is a list
        self.wide_atomics = info.nvidia or "cl_khr_int64_extended_atomics" in handle.extensions
        self.tick_ms = event_tick_ns(handle) * 1e-6
        self._copies: list[Any] = []  # PyOpenCL waits for a copy when its event is dropped

    def synchronize(self) -> None:
        self.queue.finish()
        self._copies.clear()

    def time_ms(
        self,
        run: Callable[[], object],
        repeats: int = 1,
        before: Callable[[], object] | None = None,
    ) -> list[float]:
        spans = []
        for _ in range(repeats):
            if before:
                before()
            events: list[Any] = []
            self.events = events
            try:
                run()
            finally:
                self.events = None
            spans.append((events[0], events[-1]))
        self.synchronize()
        return [self.span_ms(first, last) for first, last in spans]

    def map(self, array: Array) -> NDArray[Any]:
        """Wait, and lend the host the array's flat elements. On a CPU, that copies nothing."""
        both = cl.map_flags.READ | cl.map_flags.WRITE
        return cl.enqueue_map_buffer(self.queue, array.handle, both, 0, array.size, array.dtype)[0]

    def unmap(self, mapped: Any) -> None:
        """Until this is queued, no kernel may use the array."""
        mapped.base.release(self.queue)

    def span_ms(self, first: Any, last: Any) -> float:
        """From the start of one event to the end of another. `event.profile` is slower by far."""
        ticks = last.get_profiling_info(_END) - first.get_profiling_info(_START)
        return float(ticks * self.tick_ms)

    def _build(self, source: str, defines: dict[str, str], portable: bool) -> Program:
        header = "".join(f"#define {name} {value}\n" for name, value in defines.items())
        if portable and self.info.nvidia:
            header += "#define NVIDIA 1\n"
        return OpenCLProgram(self, f"{header}#line 1\n{source}")

    def _allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        # OpenCL has no empty buffers.
        nbytes = max(math.prod(shape) * dtype.itemsize, 1)
        try:
            return cl.Buffer(self.context, cl.mem_flags.READ_WRITE, nbytes)
        except cl.MemoryError as error:
            raise LaunchError(f"{self.info.name} is out of memory. Use a smaller size.") from error

    def _view(self, memory: Array, offset: int, like: Array) -> Any:
        return memory.handle.get_sub_region(offset, max(like.nbytes, 1))

    def _write(self, array: Array, host: NDArray[Any], offset: int) -> None:
        cl.enqueue_copy(self.queue, array.handle, raw_bytes(host), dst_offset=offset)

    def _read(self, array: Array, host: NDArray[Any], offset: int) -> None:
        cl.enqueue_copy(self.queue, raw_bytes(host), array.handle, src_offset=offset)

    def _queue_write(self, array: Array, host: NDArray[Any], offset: int) -> None:
        self._queue_copy(array.handle, raw_bytes(host), dst_offset=offset)

    def _queue_read(self, array: Array, host: NDArray[Any], offset: int) -> None:
        self._queue_copy(raw_bytes(host), array.handle, src_offset=offset)

    def _queue_copy(self, target: Any, source: Any, **offset: int) -> None:
        event = cl.enqueue_copy(self.queue, target, source, is_blocking=False, **offset)
        self._copies.append(event)
        self.queue.flush()

    def _copy(self, target: Array, source: Array, nbytes: int, to: int, at: int) -> None:
        self.note(
            cl.enqueue_copy(
                self.queue,
                target.handle,
                source.handle,
                byte_count=nbytes,
                dst_offset=to,
                src_offset=at,
            )
        )

    def _fill(self, array: Array, byte: int) -> None:
        pattern = np.full(math.gcd(array.nbytes, 16), byte, np.uint8)
        self.note(cl.enqueue_fill_buffer(self.queue, array.handle, pattern, 0, array.nbytes))

    def note(self, event: Any) -> None:
        if self.events is not None:
            self.events.append(event)


class OpenCLProgram(Program):
    """Built from source, or from bytes, which on NVIDIA are PTX."""

    def __init__(self, device: OpenCLDevice, code: str | bytes, options: str = "-w") -> None:
        super().__init__()
        self.device, self.code, self.options = device, code, options
        arguments = (code,) if isinstance(code, str) else ([device.handle], [code])
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            try:
                self.handle = cl.Program(device.context, *arguments).build(options)
            except (cl.RuntimeError, cl.LogicError) as error:
                log = str(error)
                raise CompileError(
                    with_marked_lines(log, code) if isinstance(code, str) else log
                ) from error

    def _kernel(self, name: str) -> Kernel:
        names = self.handle.kernel_names.split(";")
        if name not in names:
            raise unknown("kernel", name, names)
        return OpenCLKernel(self, name)

    @property
    def ptx(self) -> str:
        return str(self.handle.binaries[0].decode().rstrip("\0"))

    @cached_property
    def resources(self) -> dict[str, Resources]:
        info = self.device.info
        if not info.nvidia or not isinstance(self.code, str):
            return {}
        return parse_report(cached((self.code, self.options, info.name, info.driver), self._report))

    def _report(self) -> str:
        # NVIDIA's driver reports nothing for a source that it has cached.
        fresh = f"{self.code!s}\n__constant int build_{uuid.uuid4().hex} = 0;\n"
        verbose = OpenCLProgram(self.device, fresh, f"{self.options} -cl-nv-verbose").handle
        return str(verbose.get_build_info(self.device.handle, cl.program_build_info.LOG))


def _as_opencl(argument: Argument) -> Any:
    if isinstance(argument, LocalMemory):
        return cl.LocalMemory(argument.nbytes)
    return argument.handle if isinstance(argument, Array) else argument.tobytes()


class OpenCLKernel(Kernel):
    device: OpenCLDevice

    def __init__(self, program: OpenCLProgram, name: str) -> None:
        self.device, self.name, self._program = program.device, name, program
        self.handle = cl.Kernel(program.handle, name)
        self._bound: object = None  # stands for the arguments that the handle holds now

    def bind_from(self, first: int, grid: int, block: int, *arguments: Argument) -> Launch:
        launch = self.bind(grid, block, *arguments)
        # With an offset in an unused dimension, all of a CPU's devices run one copy of the kernel.
        offset = first, 0, int(self.device.shares_cpu)
        if not any(offset):
            return launch
        enqueue = self._bind(launch.grid, launch.block, arguments, 0, None, offset)
        return replace(launch, enqueue=enqueue)

    def _bind(
        self,
        grid: Dim3,
        block: Dim3,
        arguments: tuple[Argument, ...],
        shared_bytes: int,
        extra: Array | None,
        first: Dim3 | None = None,
    ) -> Callable[[], object]:
        values = list(map(_as_opencl, arguments))
        if shared_bytes:
            values.append(cl.LocalMemory(shared_bytes))
        if extra is not None:
            values.append(extra.handle)
        if len(values) != self.handle.num_args:
            raise LaunchError(
                f"{self.name} takes {self.handle.num_args} arguments, and got {len(values)}."
            )
        items = grid[0] * block[0], grid[1] * block[1], grid[2] * block[2]
        token, device = object(), self.device
        start = partial(cl.enqueue_nd_range_kernel, device.queue, self.handle, items, block, first)
        if device.shares_cpu:
            loaded = _LOADED[self._program.code, self.name, block]
            start = partial(loaded.launch, device.queue, items, first is not None, start)

        def enqueue() -> None:
            if self._bound is not token:
                self.handle.set_args(*values)
                self._bound = token
            try:
                event = start()
            except cl.Error as error:
                if error.code not in _REFUSALS:
                    raise
                raise LaunchError(
                    f"{device.info.name} refused grid {grid} with block {block}: {error}"
                ) from error
            device.note(event)

        return enqueue

    def resources(self) -> Resources | None:
        return self._program.resources.get(self.name)

    def lined_ptx(self) -> str:
        program = self._program
        lined = OpenCLProgram(self.device, program.code, f"{program.options} -nv-line-info")
        return with_shared_placed(lined.ptx)

    def rewritten(self, rewrite: Callable[[str], str]) -> Kernel:
        program = self._program
        if rewrite not in program.rewrites:
            with self.device.spending("compile"):
                code = rewrite(program.ptx).encode() + b"\0"
                program.rewrites[rewrite] = OpenCLProgram(self.device, code)
        return program.rewrites[rewrite][self.name]

    def at_corners(self, grid: Dim3) -> Kernel:
        code = f"{opencl_prefix(grid)}#line 1\n{self._program.code!s}"
        return OpenCLProgram(self.device, code, self._program.options)[self.name]
