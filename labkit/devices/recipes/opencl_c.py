"""OpenCL C, through the device's own driver, which keeps its own cache of builds."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from labkit import folders
from labkit.devices.build_cache import cached
from labkit.devices.device import Device
from labkit.devices.discovery import open_device
from labkit.devices.info import DeviceInfo
from labkit.devices.recipes.recipe import Built, Rewrite, binary_digest
from labkit.devices.signature import NUMBER_TYPES, Declared
from labkit.errors import CompileError


@dataclass(frozen=True)
class OpenCLRecipe:
    text: str
    entry: str
    options: tuple[str, ...] = ()
    headers: str = ""  # a digest of the files that it includes

    def build_ahead(self, info: DeviceInfo, also: Rewrite | None) -> None:
        kernel = self.load(open_device(info)).kernel
        kernel.resources()
        if also and info.nvidia:
            kernel.rewritten(also)

    def signature(self, info: DeviceInfo) -> Sequence[Declared]:
        return self.load(open_device(info)).signature

    def kernels(self, info: DeviceInfo) -> list[str]:
        return list(filter(None, self._program(open_device(info)).handle.kernel_names.split(";")))

    def load(self, device: Device) -> Built:
        program = self._program(device)
        kernel = program[self.entry]
        # A driver may forget the arguments of a program that it takes from its cache.
        key = self, device.info.name, device.info.driver
        signature = [Declared(**each) for each in cached(key, lambda: self._asked(device, kernel))]
        # Asking PoCL for a binary compiles every kernel again.
        binary = program.handle.binaries[0] if device.info.nvidia else repr(self).encode()
        return Built(kernel, binary_digest(binary + self.entry.encode()), signature)

    def _program(self, device: Device, more: str = "") -> Any:
        from labkit.devices.opencl import OpenCLDevice, OpenCLProgram

        assert isinstance(device, OpenCLDevice)
        # NVIDIA's cache does not look at the files that a source includes.
        options = ["-w", "-cl-kernel-arg-info", f"-DLABKIT_HEADERS=_{self.headers}", *self.options]
        return OpenCLProgram(device, self.text + more, " ".join(map(_without_spaces, options)))

    def _asked(self, device: Device, kernel: Any) -> list[dict[str, Any]]:
        declared = list(_declared(kernel.handle))
        typedefs = {each.type for each in declared if not each.pointer and each.element is None}
        meant: dict[str, str] = {}
        with suppress(CompileError):  # the user is then asked for a NumPy scalar
            meant = self._numbers_meant(device, sorted(typedefs)) if typedefs else {}
        return [vars(replace(each, type=meant.get(each.type, each.type))) for each in declared]

    def _numbers_meant(self, device: Device, typedefs: Sequence[str]) -> dict[str, str]:
        """The compiler works out which type each one is, and answers in a work-group's size."""
        import pyopencl as cl

        known = [
            name for name in NUMBER_TYPES if name != "double" or device.info.limits.double_precision
        ]
        probes = ""
        for number, typedef in enumerate(typedefs):
            place = "+".join(
                f"{i} * __builtin_types_compatible_p({typedef}, {name})"
                for i, name in enumerate(known, 1)
            )
            probes += f"\n__kernel __attribute__((reqd_work_group_size(1 + {place}, 1, 1)))"
            probes += f" void labkit_type_{number}(__global int *unused) {{}}"
        program, meant = self._program(device, probes), {}
        for number, typedef in enumerate(typedefs):
            size = program[f"labkit_type_{number}"].handle.get_work_group_info(
                cl.kernel_work_group_info.COMPILE_WORK_GROUP_SIZE, program.device.handle
            )
            meant[typedef] = [typedef, *known][size[0] - 1]
        return meant


def _without_spaces(option: str) -> str:
    """Drivers split their options at every space, so such a folder goes by a link to it."""
    if not (option.startswith("-I") and " " in option):
        return option
    link = folders.cache("includes") / binary_digest(option.encode())[:16]
    with suppress(FileExistsError):
        link.symlink_to(Path(option[2:]).resolve())
    return f"-I{link}"


def _declared(kernel: Any) -> Iterator[Declared]:
    import pyopencl as cl

    for position in range(kernel.num_args):
        name, space, qualifiers = (
            kernel.get_arg_info(position, getattr(cl.kernel_arg_info, what))
            for what in ("TYPE_NAME", "ADDRESS_QUALIFIER", "TYPE_QUALIFIER")
        )
        pointer = name.endswith("*")
        yield Declared(
            name.rstrip("* "),
            pointer,
            const=pointer and bool(qualifiers & cl.kernel_arg_type_qualifier.CONST),
            local=space == cl.kernel_arg_address_qualifier.LOCAL,
        )
