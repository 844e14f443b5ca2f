"""The text of kernel files."""

import re
from functools import cache
from pathlib import Path

from labkit.errors import unknown
from labkit.folders import KERNELS

__all__ = ["kernel_source"]

_INCLUDE = re.compile(r'^[ \t]*#include "(.+)".*$', re.MULTILINE)
_LINE_MARK = re.compile(r'#line (\d+) "(.*)"')


@cache
def _shipped() -> dict[str, Path]:
    return {path.name: path for path in KERNELS.rglob("*.*")}


def kernel_file(name: str | Path) -> Path:
    """A file of kernels/ goes by its name alone, in whichever folder it lies."""
    if Path(name).is_absolute():
        return Path(name)
    if str(name) not in _shipped():
        raise unknown("kernel file", str(name), sorted(_shipped()))
    return _shipped()[str(name)]


def kernel_source(file: str | Path) -> str:
    """A kernel file with its includes pasted in, so that caches and hashes cover them too.

    `file` is the name of one of labkit's own, or the absolute path of yours.
    """
    seen: set[Path] = set()

    def paste(path: Path) -> str:
        if path in seen:
            return ""
        seen.add(path)
        text = path.read_text(encoding="utf-8")

        def included(match: re.Match[str]) -> str:
            line, beside = text.count("\n", 0, match.end()) + 2, path.parent / match[1]
            found = beside if beside.exists() else kernel_file(match[1])
            return f'{paste(found)}#line {line} "{path.name}"'

        return f'#line 1 "{path.name}"\n{_INCLUDE.sub(included, text)}\n'

    return paste(kernel_file(file))


def kernel_sources(*files: str) -> dict[str, str]:
    return {name: kernel_source(name) for name in files}


def with_marked_lines(log: str, text: str) -> str:
    """NVIDIA's OpenCL reports lines of the whole `text`, whatever its #line marks say."""
    lines = text.split("\n")

    def marked(place: re.Match[str]) -> str:
        for distance, line in enumerate(reversed(lines[: int(place[1]) - 1])):
            if mark := _LINE_MARK.fullmatch(line):
                return f"{mark[2]}:{int(mark[1]) + distance}"
        return place[0]

    return re.sub(r"<kernel>:(\d+)", marked, log)
