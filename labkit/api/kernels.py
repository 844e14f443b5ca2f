"""labkit.kernel and labkit.function."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from labkit.api.definitions import Definition, Rule
from labkit.custom.formulas import Formula
from labkit.custom.function import UserFunction, kind_of
from labkit.custom.host_arrays import on_host
from labkit.custom.kernel import UserKernel
from labkit.custom.languages import code_of
from labkit.custom.languages.c import COptions
from labkit.custom.languages.triton import MetaGrid, is_triton
from labkit.custom.reference import Reference
from labkit.errors import LabError
from labkit.experiment import Experiment, Selection
from labkit.experiment.parameter import several
from labkit.experiment.table import argument_names

Arguments = Mapping[str, Any] | Callable[..., Mapping[str, Any]]
Folders = str | PathLike[str] | Sequence[str | PathLike[str]]
_TRITONS_WARPS, _WARP = 4, 32


def kernel(
    code: str | Path | Sequence[str | Path] | Callable[..., Any],
    arguments: Arguments,
    parameters: Selection,
    *,
    block: Any = None,
    grid: Any = None,
    threads: Any = None,
    constraints: Sequence[Rule] | Mapping[str, Rule] = (),
    reference: Any = None,
    check: Callable[..., Any] | None = None,
    outputs: Sequence[str] = (),
    rtol: float | None = None,
    atol: float | None = None,
    order: str = "C",
    shared_bytes: Any = 0,
    flops: Any = None,
    bytes: Any = None,
    metrics: Mapping[str, Any] | None = None,
    sizes: Sequence[str] | None = None,
    baseline: Experiment | None = None,
    entry: str | None = None,
    options: Any = (),
    include: Folders = (),
    defines: Mapping[str, Any] | None = None,
    constant: Mapping[str, Any] | None = None,
    language: str | None = None,
    name: str | None = None,
) -> UserKernel:
    """Make your own kernel an experiment, for `panel`, `sweep` and `tune`.

    `code` is CUDA C++ or OpenCL C (text, a Path, or a list of those), in which parameters are
    macros; a `@triton.jit` or `@cuda.jit` kernel; or a function that makes a `@cuda.jit` kernel
    from named parameters. `arguments` names the kernel's arguments, in order. `parameters` lists
    each one's values.

    Give `block`, and either `grid` (in blocks) or `threads` (which the grid is to cover). Triton
    takes `grid` alone. These, `shared_bytes`, `flops`, `bytes`, each of `constraints` and each
    argument may be a formula: text such as "n // 4", a function of named parameters, or a tuple.

    `reference` maps arrays' names to their right values, is a function that returns such a mapping,
    or is a configuration to trust. `check` is a function that judges the arrays itself. Without
    either, results are marked unchecked. `outputs` names the arrays that are only written. With
    `order="K"`, arrays keep their layout in memory; by default they are copied to C order.

    `metrics` adds formulas of the other metrics. `sizes` names the parameters that set the problem.
    `baseline` is another experiment to measure against. For C, `entry` picks the kernel, `options`
    go to the compiler, `include` lists folders of headers, `defines` adds macros, `constant` fills
    `__constant__` variables, and `language` is "cuda" or "opencl" where the source does not tell.
    """
    made = Definition(arguments, parameters, order)
    if (grid is None) == (threads is None):
        raise LabError("give either grid= (in blocks) or threads= (for the grid to cover).")
    if is_triton(code):
        block, grid = _tritons_launch(made, block, grid)
    elif block is None:
        raise LabError("give block=, the threads in a block.")
    launch: dict[str, Any] = {
        "block": made.formula(block, "block"),
        "grid": None if grid is None else made.formula(grid, "grid"),
        "threads": None if threads is None else made.formula(threads, "threads"),
        "shared_bytes": made.formula(shared_bytes, "shared_bytes"),
    }
    right = Reference(
        reference, check, several(outputs), (rtol, atol), made.arguments, made.example
    )
    how = COptions(
        entry,
        _text_or_function(made, options, "options"),
        {
            key: _text_or_function(made, each, f"the define {key}")
            for key, each in (defines or {}).items()
        },
        {key: np.asarray(on_host(each, key), order="C") for key, each in (constant or {}).items()},
    )
    folders = [
        Path(each) for each in ([include] if isinstance(include, str | PathLike) else include)
    ]
    source = code_of(code, made.example, made.arguments.names, how, folders, language)
    extent = [name for key in ("grid", "threads") if (each := launch[key]) for name in each.names]
    tuned = [*source.constants(made.example), *made.formula(block, "block").names]
    fields = made.shared_fields(
        right, constraints, (flops, bytes), metrics, sizes, baseline, extent, tuned
    )
    experiment = UserKernel(name=name or source.name, code=source, **launch, **fields)
    experiment.check_definition(made.example)
    return experiment


def function(
    function: Callable[..., Any],
    arguments: Arguments,
    parameters: Selection | None = None,
    *,
    constraints: Sequence[Rule] | Mapping[str, Rule] = (),
    reference: Any = None,
    check: Callable[..., Any] | None = None,
    outputs: Sequence[str] = (),
    rtol: float | None = None,
    atol: float | None = None,
    order: str = "K",
    flops: Any = None,
    bytes: Any = None,
    metrics: Mapping[str, Any] | None = None,
    sizes: Sequence[str] | None = None,
    baseline: Experiment | None = None,
    arrays: str | None = None,
    name: str | None = None,
) -> Experiment:
    """Make any callable an experiment: a CuPy or Torch call, several kernels, or code for the CPU.

    It is called with the `arguments`, and with those of the `parameters` that it names. It gets
    arrays of the kind that you gave, or of the kind that `arrays` names: "numpy", "cupy", "numba",
    "torch" or "torch-cpu". A `reference` that is no mapping is of what it returns, which `check`
    knows as `result`. The other options are as for `kernel`.
    """
    if not callable(function):
        raise LabError(f"labkit.function takes something to call, not {type(function).__name__}.")
    name = name or getattr(function, "__name__", type(function).__name__).strip("<>")
    made = Definition(arguments, parameters or {"call": name}, order)
    right = Reference(
        reference, check, several(outputs), (rtol, atol), made.arguments, made.example, returns=True
    )
    fields = made.shared_fields(right, constraints, (flops, bytes), metrics, sizes, baseline)
    return UserFunction(
        name=name, function=function, kind=arrays or kind_of(made.arguments.libraries), **fields
    )


def _text_or_function(made: Definition, given: Any, what: str) -> Formula:
    """Text here is for the compiler, and no expression."""
    return made.formula(given, what) if callable(given) else Formula(given, (), literal=True)


def _tritons_launch(made: Definition, block: Any, grid: Any) -> tuple[Any, Any]:
    if block is not None or grid is None:
        raise LabError("a Triton kernel takes grid=, and its block follows from num_warps.")
    block = f"{_WARP} * num_warps" if "num_warps" in made.example else _WARP * _TRITONS_WARPS
    if callable(grid) and [name.lower() for name in argument_names(grid)] == ["meta"]:
        return block, MetaGrid(grid, made.arguments, tuple(made.example))
    return block, grid
