"""CUDA C to PTX, and PTX to machine code. Neither step needs a GPU."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from labkit.devices.device import Resources
from labkit.errors import CompileError, require

Capability = tuple[int, int]

_ENTRY_REPORT = re.compile(
    r"Compiling entry function '(?P<name>[^']+)'.*?(?P<spills>\d+) bytes spill stores"
    r".*?Used (?P<registers>\d+) registers(?P<rest>[^\n]*)",
    re.DOTALL,
)


@dataclass(frozen=True)
class Assembled:
    cubin: bytes
    resources: dict[str, Resources]


def compile_cuda(
    source: str, defines: Mapping[str, object], capability: Capability, *, portable: bool = True
) -> str:
    """PTX from NVRTC. `portable` source is OpenCL C behind the prelude."""
    nvrtc = require("cuda.bindings.nvrtc", "cuda")
    options = ["--gpu-architecture=compute_{}{}".format(*capability)]
    options += [f"-D{name}={value}" for name, value in defines.items()]
    if portable:
        options.append("--device-as-default-execution-space")
    elif headers := require("cuda.pathfinder", "cuda").find_nvidia_header_directory("cudart"):
        options.append(f"-I{headers}")
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    try:
        (failed,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
        size, read = (
            (nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
            if failed
            else (nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
        )
        buffer = bytearray(size(program)[1])
        read(program, buffer)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    text = buffer.decode(errors="replace").rstrip("\0")
    if failed:
        raise CompileError(text)
    return text


def assemble(ptx: str, capability: Capability) -> Assembled:
    """Assemble with nvJitLink, since a driver refuses PTX from a toolkit newer than itself."""
    link = require("cuda.bindings.nvjitlink", "cuda")
    # A cached result would come without the assembler's report.
    options = ["-arch=sm_{}{}".format(*capability), "-Xptxas=-v", "-no-cache"]
    linker = link.create(len(options), options)

    def fetched(what: str) -> bytearray:
        buffer = bytearray(getattr(link, f"get_{what}_size")(linker))
        getattr(link, f"get_{what}")(linker, buffer)
        return buffer

    try:
        code = ptx.encode()
        link.add_data(linker, link.InputType.PTX, code, len(code), "kernel.ptx")
        link.complete(linker)
        return Assembled(bytes(fetched("linked_cubin")), parse_report(fetched("info_log").decode()))
    except link.nvJitLinkError as error:
        raise CompileError(fetched("error_log").decode().rstrip("\0") or str(error)) from error
    finally:
        link.destroy(linker)


def parse_report(log: str) -> dict[str, Resources]:
    """Each kernel's resources, from what `ptxas -v` prints."""
    found = {}
    for entry in _ENTRY_REPORT.finditer(log):
        shared = re.search(r"(\d+) bytes smem", entry["rest"])
        found[entry["name"]] = Resources(
            int(entry["registers"]), int(entry["spills"]), int(shared[1]) if shared else 0
        )
    return found
