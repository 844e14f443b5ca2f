"""The errors that users are meant to read. Each says what was given, and what to do."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class LabError(ValueError):
    """Bad input. The command line prints its message, with no traceback, and exits with 2."""


class CompileError(LabError):
    """A kernel did not build. The message is the compiler's own."""


class LaunchError(LabError):
    """The device cannot run this: too many threads, too much memory, or a missing feature."""


class KernelFault(LabError):
    """A kernel was stopped in the act of doing wrong, such as indexing outside an array."""


def unknown(kind: str, given: object, known: Iterable[str]) -> LabError:
    """The error for a name that is not among `known`, with the likeliest spelling."""
    names = list(known)
    close = difflib.get_close_matches(str(given).lower(), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return LabError(f"unknown {kind} {given!r}.{hint} Choose from: {', '.join(names)}.")


def install_command(extra: str) -> str:
    return f"pip install '.[{extra}]' in labkit's checkout"


def require(module: str, extra: str) -> ModuleType:
    """Import a module that comes with an optional extra."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise LabError(
            f"this needs {module}, which did not import ({error}). Run {install_command(extra)}."
        ) from error
