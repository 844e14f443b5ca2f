"""The text of the files in kernels/."""

import re

from labkit.folders import KERNELS

_INCLUDE = re.compile(r'^[ \t]*#include "(.+)".*$', re.MULTILINE)


def kernel_source(file: str) -> str:
    """A kernel file with its includes pasted in, so that caches and hashes cover them too."""
    seen: set[str] = set()

    def paste(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        text = (KERNELS / name).read_text(encoding="utf-8")

        def included(match: re.Match[str]) -> str:
            line = text.count("\n", 0, match.end()) + 2
            return f'{paste(match[1])}#line {line} "{name}"'

        return f'#line 1 "{name}"\n{_INCLUDE.sub(included, text)}\n'

    return paste(file)
