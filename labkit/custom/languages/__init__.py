"""The languages that users bring kernels in: a file for each, behind the protocol `Code`."""

import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from labkit.custom.languages.c import COptions, kernels_written, words_of
from labkit.custom.languages.c_source import CSource
from labkit.custom.languages.code import Code
from labkit.custom.languages.cuda import CudaCode
from labkit.custom.languages.numba import NumbaCode
from labkit.custom.languages.opencl import OpenCLCode
from labkit.custom.languages.triton import TritonCode, is_triton
from labkit.errors import LabError, unknown
from labkit.experiment import Config
from labkit.experiment.fingerprint import without_c_comments

_C_LANGUAGES: dict[str, type[CudaCode] | type[OpenCLCode]] = {
    "cuda": CudaCode,
    "opencl": OpenCLCode,
}


def code_of(
    code: Any,
    example: Config,
    arguments: Sequence[str],
    how: COptions,
    include: Sequence[Path],
    language: str | None,
) -> Code:
    """`example` is a first configuration. `how`, `include` and `language` are for C."""
    if is_triton(code) or callable(code):
        if include or language or how.options.given or how.defines or how.constant:
            raise LabError("options, include, defines, constant and language are for C source.")
        if is_triton(code):
            return TritonCode(code, list(example), arguments)
        return NumbaCode(code, list(example))
    parts = code if isinstance(code, list | tuple) else [code]
    if not (parts and all(isinstance(part, str | PathLike) for part in parts)):
        raise LabError(
            "a kernel is a function, source text, a Path or a list of those, not "
            f"{type(code).__name__}."
        )
    named = [Path(word[2:]) for word in words_of(how.options.at(example)) if word.startswith("-I")]
    source = CSource(
        [p if isinstance(p, str) else Path(p) for p in parts],
        [*include, *filter(Path.is_dir, named)],
    )
    language = (language or _language(source, how)).lower()
    if language not in _C_LANGUAGES:
        raise unknown("language", language, _C_LANGUAGES)
    return _C_LANGUAGES[language](source, how, example)


def _language(source: CSource, how: COptions) -> str:
    """By the mark on the kernel itself, or else by any that the source or its headers have."""
    written = kernels_written(source.text)
    marks = {cuda for name, cuda in written.items() if how.entry in (None, name)}
    if len(marks) == 1:
        cuda = marks.pop()
    else:
        bare = without_c_comments("\n".join([source.text, *source.headers().values()]))
        defined = [str(each.given) for each in how.defines.values()]
        cuda = bool(re.search(r"\b__global__\b", " ".join([bare, *defined])))
        cuda &= not any(name.endswith(".cl") for name, _ in source.parts)
    return "cuda" if cuda and "__global__" not in how.defines else "opencl"
