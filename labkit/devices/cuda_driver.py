"""NVIDIA GPUs as the driver reports them. This needs no Python package."""

import ctypes
from functools import cache

from labkit.devices.info import DeviceInfo, Limits

# CUdevice_attribute, from cuda.h.
_ATTRIBUTES = {
    "max_threads_per_block": 1,
    "warp_size": 10,
    "multiprocessors": 16,
    "cache_bytes": 38,
    "max_threads_per_sm": 39,
    "shared_bytes_per_sm": 81,
    "registers_per_sm": 82,
    "shared_bytes_per_block": 97,  # the most that a kernel can opt in to
    "max_blocks_per_sm": 106,
    "reserved_shared_bytes_per_block": 111,
}
_BLOCK, _GRID, _CLOCK_KHZ, _CAPABILITY = 2, 5, 13, 75
_PCI_DOMAIN_BUS_DEVICE = 50, 33, 34


@cache
def _driver() -> ctypes.CDLL | str:
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return (
            "there is no NVIDIA driver (libcuda.so.1 does not load). If this machine has an NVIDIA "
            "GPU, install the driver; in a container, start it with --gpus all."
        )
    if code := library.cuInit(0):
        text = ctypes.c_char_p()
        library.cuGetErrorString(code, ctypes.byref(text))
        return (
            f"the NVIDIA driver does not start: {(text.value or b'').decode()} (error {code}). "
            "Check nvidia-smi and CUDA_VISIBLE_DEVICES."
        )
    return library


def driver_problem() -> str | None:
    driver = _driver()
    return driver if isinstance(driver, str) else None


def _library() -> ctypes.CDLL:
    driver = _driver()
    if isinstance(driver, str):
        raise RuntimeError(driver)
    return driver


def _integer(function: str, *arguments: int) -> int:
    value = ctypes.c_int()
    if code := getattr(_library(), function)(ctypes.byref(value), *arguments):
        raise RuntimeError(f"{function}{arguments} failed with CUDA error {code}")
    return value.value


def cuda_version() -> tuple[int, int]:
    """The newest CUDA that the driver supports."""
    version = _integer("cuDriverGetVersion")
    return version // 1000, version % 1000 // 10


def nvidia_gpus() -> list[DeviceInfo]:
    count = 0 if driver_problem() else _integer("cuDeviceGetCount")
    return [_describe(index) for index in range(count)]


def _describe(index: int) -> DeviceInfo:
    handle = _integer("cuDeviceGet", index)

    def attribute(number: int) -> int:
        return _integer("cuDeviceGetAttribute", number, handle)

    name, memory = ctypes.create_string_buffer(256), ctypes.c_size_t()
    _library().cuDeviceGetName(name, len(name), handle)
    _library().cuDeviceTotalMem_v2(ctypes.byref(memory), handle)
    counts = {key: attribute(number) for key, number in _ATTRIBUTES.items()}
    limits = Limits.from_json(
        {
            **counts,
            "max_block": [attribute(_BLOCK + axis) for axis in range(3)],
            "max_grid": [attribute(_GRID + axis) for axis in range(3)],
            "memory_bytes": memory.value,
            "max_allocation_bytes": memory.value,
            "double_precision": True,
            "compute_capability": [attribute(_CAPABILITY), attribute(_CAPABILITY + 1)],
            "clock_mhz": attribute(_CLOCK_KHZ) / 1e3,
        }
    )
    return DeviceInfo(
        id=f"cuda:{index}",
        name=name.value.decode(),
        backend="cuda",
        kind="gpu",
        driver="CUDA {}.{}".format(*cuda_version()),
        limits=limits,
        pci="{:04x}:{:02x}:{:02x}".format(*map(attribute, _PCI_DOMAIN_BUS_DEVICE)),
    )
