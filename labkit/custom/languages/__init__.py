"""The languages that users bring kernels in: a file for each, behind the protocol `Code`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from labkit.custom.languages.c import marked_global
from labkit.custom.languages.code import Code
from labkit.custom.languages.cuda import CudaCode
from labkit.custom.languages.numba import NumbaCode
from labkit.custom.languages.opencl import OpenCLCode
from labkit.errors import LabError


def code_of(code: Any, parameters: Sequence[str], entry: str | None, arity: int) -> Code:
    if isinstance(code, Path):
        try:
            code = code.read_text(encoding="utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise LabError(f"cannot read {code}: {error}.") from error
    if isinstance(code, str):
        language = CudaCode if marked_global(code) else OpenCLCode
        return language(code, parameters, entry, arity)
    if callable(code):
        return NumbaCode(code, parameters)
    raise LabError(f"a kernel is a function, source text or a Path, not {type(code).__name__}.")
