"""Any Python callable as an experiment: a library's call, a pipeline of kernels, or CPU code."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes

from labkit.custom.experiment import Bound, UserExperiment
from labkit.custom.function_text import described
from labkit.devices import Array, host
from labkit.errors import LabError, require, unknown
from labkit.experiment import Config, Workbench
from labkit.experiment.fingerprint import digest, python_code

# What the function is handed, and the back end whose memory that is.
KINDS = {
    "numpy": host.BACKEND,
    "torch-cpu": host.BACKEND,
    "cupy": "cuda",
    "numba": "cuda",
    "torch": "cuda",
}


@dataclass(eq=False, repr=False, kw_only=True)
class UserFunction(UserExperiment):
    """A user's callable with its arguments, as `labkit.function` makes it."""

    function: Callable[..., Any]
    kind: str
    may_race = False  # a library's own tricks with shared memory are not the user's to mend

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kind not in KINDS:
            raise unknown("kind of array", self.kind, KINDS)
        self.backends = (KINDS[self.kind],)
        self.shown = ("time", "time_spread") if self.shown[1] == "time" else (self.shown[1], "time")
        self._by_name, self._by_place = _passing(
            self.function, self.arguments.names, [p.name for p in self.parameters]
        )
        self._text = described(self.function)
        self._identity = (
            described(self.function, python_code),
            getattr(self.function, "__name__", ""),
        )

    def sources(self) -> Mapping[str, str]:
        return {"function.py": self._text}

    def kernel_hash(self) -> str:
        work = [described(formula.given, python_code) for formula in (self.flops, self.bytes)]
        return digest(
            [self._identity, self.kind, *work, *self._shapes_and_formulas(python_code, False)]
        )

    def has_kernel(self, kernel_hash: str, sources: Mapping[str, str]) -> bool:
        return kernel_hash == self.kernel_hash()

    def _bind(self, workbench: Workbench, config: Config, arrays: Mapping[str, Array]) -> Bound:
        handed = {name: _handed(array, self.kind) for name, array in arrays.items()}
        values = {**config, **self.arguments.scalars(config), **handed}
        in_order = [values[name] for name in self._by_place]
        named = {name: values[name] for name in self._by_name}
        returned: list[Any] = [None]

        def run() -> None:
            returned[0] = None  # so that the last result's memory can serve for this one
            returned[0] = self.function(*in_order, **named)

        return Bound(run, result=lambda: returned[0])


def kind_of(libraries: Collection[str]) -> str:
    """Of the libraries that the user's arrays came from, one on the GPU decides."""
    return max(libraries, key=list(KINDS).index, default="numpy")


def _passing(
    function: Callable[..., Any], arguments: Sequence[str], parameters: Sequence[str]
) -> tuple[list[str], list[str]]:
    """What goes by name, and what in order. Arguments go in order unless it names them all."""
    try:
        declared = inspect.signature(function).parameters
    except (TypeError, ValueError):  # one written in C may not say
        return [name for name in arguments if name == "out"], [n for n in arguments if n != "out"]
    named = [n for n, p in declared.items() if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    takes_any = any(each.kind == each.VAR_KEYWORD for each in declared.values())
    by_place = list(arguments)
    while by_place and (by_place[-1] in named or by_place[-1] == "out"):
        by_place.pop()
    taken = list(declared)[: len(by_place)]
    wanted = [n for n in parameters if n in named or (takes_any and inspect.isfunction(function))]
    by_name = [
        n
        for n in dict.fromkeys([*arguments[len(by_place) :], *wanted])
        if n not in (*by_place, *taken)
    ]
    try:
        inspect.signature(function).bind(*by_place, **dict.fromkeys(by_name))
    except TypeError as error:
        raise LabError(
            f"the function cannot take the arguments ({', '.join(arguments)}) and its parameters: "
            f"{error}."
        ) from None
    return by_name, by_place


def _handed(array: Array, kind: str) -> Any:
    """The array's own memory, as that library sees it."""
    if kind == "numba":
        return require("numba.cuda", "cuda").as_cuda_array(array.handle)
    if not kind.startswith("torch"):
        return array.handle
    torch = require("torch", "triton")
    if not hasattr(ml_dtypes, array.dtype.name):
        return (
            torch.as_tensor(array.handle)
            if kind == "torch-cpu"
            else torch.from_dlpack(array.handle)
        )
    raw = array.handle.ravel("K").view("u1")
    flat = (torch.as_tensor(raw) if kind == "torch-cpu" else torch.from_dlpack(raw)).view(
        getattr(torch, array.dtype.name)
    )
    return flat.as_strided(array.shape, [step // array.dtype.itemsize for step in array.strides])
