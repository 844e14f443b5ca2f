"""The CPU that PoCL compiles for, where this one is newer than PoCL's LLVM.

PoCL picks its library by the CPU's features, but compiles for the CPU that LLVM names. In pip's
build, AMD's Zen 5 is "generic", which Clang refuses, so no kernel builds. Zen 4 is an earlier Zen,
without AVX-512: it passes 64-byte vectors in memory to a library that takes them in registers, so
a call hangs or gives nonsense. That build has no setting for the name.
"""

import ctypes
from typing import Any

from labkit.devices.host import cpu_info

# pip has one build of PoCL 3. The offset is that of `llvm_cpu` in its `struct _cl_device_id`.
_PIPS_BUILD = (
    "OpenCL 3.0 PoCL 3.0-rc2  Linux, Release, RELOC, LLVM 14.0.6, SLEEF, DISTRO, POCL_DEBUG"
)
_NAME_OFFSET = 640


def target_field(handle: Any) -> ctypes.c_char_p | None:
    """Where a device of pip's PoCL holds the CPU's name. None for any other device."""
    if handle.platform.version != _PIPS_BUILD or "-x86_64-" not in handle.version:
        return None
    return ctypes.c_char_p.from_address(handle.int_ptr + _NAME_OFFSET)


def rename(field: ctypes.c_char_p, name: bytes) -> None:
    strdup = ctypes.CDLL(None).strdup  # PoCL keeps the pointer, so Python must not own it
    strdup.restype = ctypes.c_void_p
    field.value = strdup(name)


def mend_target(handle: Any) -> None:
    """Has pip's PoCL compile for a CPU with the vectors of this one. Call before any build."""
    field = target_field(handle)
    if field is None or not (field.value or b"").startswith((b"generic", b"znver")):
        return
    flags = cpu_info("flags").split()
    if "avx512f" in flags:
        rename(field, b"skylake-avx512")
    elif field.value == b"generic" and "avx2" in flags:
        rename(field, b"haswell")


def target_problem(handle: Any) -> str | None:
    """Why the device cannot compile. PoCL ends its version with the name that it started with."""
    field = target_field(handle)
    generic = handle.version.endswith("-generic") if field is None else field.value == b"generic"
    if generic and "-x86_64-" in handle.version:
        return (
            f"PoCL {handle.driver_version} is older than this CPU, and cannot compile for it. "
            "Install a later one (conda install -c conda-forge pocl)."
        )
    return None
