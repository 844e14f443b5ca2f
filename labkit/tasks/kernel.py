"""The function that gives a graph's calls their meaning."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numba import types


class TaskError(RuntimeError):
    """A call failed, and the workers have stopped."""

    def __init__(self, kind: str, arguments: tuple[int, ...]) -> None:
        super().__init__(kind, arguments)
        self.kind = kind
        self.arguments = arguments

    def __str__(self) -> str:
        return f"the task {self.kind}{self.arguments} failed, so the run was stopped."


@dataclass(frozen=True)
class Kernel:
    """A C function `(context, kind, a, b, c)` that runs one call, and returns 0 if it failed.

    Zero is also what a `numba.cfunc` returns when it raises, so no failure goes unseen.
    """

    SIGNATURE: ClassVar[Any] = types.int32(types.voidptr, *[types.int32] * 4)

    function: Any
    """A ctypes function, such as the `ctypes` attribute of a `numba.cfunc`."""
    context: np.ndarray = field(default_factory=lambda: np.empty(0))
    """The function's first argument points to this array's data."""
    raised: list[BaseException] | None = None
    """For a Python function, what it has raised."""

    @property
    def address(self) -> int:
        return ctypes.cast(self.function, ctypes.c_void_p).value or 0

    @classmethod
    def from_python(cls, function: Callable[[int, int, int, int], object]) -> "Kernel":
        """Wrap `function(kind, a, b, c)`. It holds the GIL, so it suits calls into NumPy."""
        raised: list[BaseException] = []

        @ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, *[ctypes.c_int32] * 4)
        def guarded(_: int, *call: int) -> int:
            try:
                function(*call)
            except BaseException as error:
                raised.append(error)
                return 0
            return 1

        return cls(guarded, raised=raised)
