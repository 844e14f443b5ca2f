"""labkit.kernel."""

import keyword
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from labkit.custom.arrays import expectations, on_host
from labkit.custom.formulas import Formula, function_text
from labkit.custom.kernel import UserKernel
from labkit.custom.languages import code_of
from labkit.errors import LabError, unknown
from labkit.experiment import Constraint, Parameter, Selection
from labkit.experiment.parameter import several
from labkit.experiment.table import argument_names

Rule = Callable[..., object]


def kernel(
    code: str | Path | Callable[..., Any],
    arguments: Mapping[str, Any],
    parameters: Selection,
    *,
    block: Any,
    grid: Any = None,
    threads: Any = None,
    constraints: Sequence[Rule] | Mapping[str, Rule] = (),
    reference: Mapping[str, Any] | Callable[..., Mapping[str, Any]] | None = None,
    outputs: Sequence[str] = (),
    rtol: float | None = None,
    atol: float | None = None,
    shared_bytes: Any = 0,
    flops: Any = None,
    bytes: Any = None,
    entry: str | None = None,
    name: str | None = None,
) -> UserKernel:
    """Make your own kernel an experiment, for `panel`, `sweep` and `tune`.

    `code` is a `@cuda.jit` kernel, a function that makes one from named parameters, or CUDA C or
    OpenCL C (text, or a Path), in which parameters are macros and `entry` picks among kernels.
    `arguments` names the kernel's arguments, in order. `parameters` lists each one's values.

    Give `block`, and either `grid` (in blocks) or `threads` (which the grid is to cover). These,
    `shared_bytes`, `flops`, `bytes` and scalar arguments may each be a number, a parameter's name,
    a function of named parameters, or a tuple of those. So is each of `constraints` a function.

    `reference` maps arrays' names to their right values, or is a function of named arguments that
    returns such a mapping; without it, results are marked unchecked. `outputs` names the arrays
    that are only written: they are poisoned before the check. The rest are restored between runs.
    """
    if not isinstance(arguments, Mapping) or not isinstance(parameters, Mapping) or not parameters:
        raise LabError(
            "arguments and parameters are mappings by name, with at least one parameter."
        )
    if (grid is None) == (threads is None):
        raise LabError("give either grid= (in blocks) or threads= (for the grid to cover).")
    names = list(parameters)

    def formula(given: Any, what: str) -> Formula:
        return Formula.of(given, names, what)

    swept = [_parameter(*each) for each in parameters.items()]
    taken = {
        key: formula(value, f"the argument {key}") if _is_scalar(value) else on_host(value, key)
        for key, value in arguments.items()
    }
    arrays = {key: value for key, value in taken.items() if isinstance(value, np.ndarray)}
    outputs = several(outputs)
    for output in outputs:
        if output not in arrays:
            raise LabError(f"in outputs: {unknown('array', output, arrays)}")
    if callable(reference):
        reference = _computed(reference, {**arguments, **{k: a.copy() for k, a in arrays.items()}})
    source = code_of(code, names, entry, len(arguments))
    for position, value in enumerate(taken.values()):
        if isinstance(value, np.ndarray):
            source.check_array(position, value.dtype)
        elif not value.names:
            source.scalar(position, value.at({}))
    return UserKernel(
        name=name or source.name,
        code=source,
        arguments=taken,
        parameters=swept,
        constraints=_constraints(constraints, names),
        block=formula(block, "block"),
        grid=None if grid is None else formula(grid, "grid"),
        threads=None if threads is None else formula(threads, "threads"),
        shared_bytes=formula(shared_bytes, "shared_bytes"),
        outputs=outputs,
        expected={} if reference is None else expectations(reference, arrays, outputs, rtol, atol),
        flops=formula(flops, "flops"),
        bytes=formula(bytes, "bytes"),
    )


def _is_scalar(value: Any) -> bool:
    return callable(value) or isinstance(value, int | float | complex | str | np.generic)


def _parameter(name: str, given: Any) -> Parameter:
    if not (isinstance(name, str) and name.isidentifier()) or keyword.iskeyword(name):
        raise LabError(f"a parameter is named like a variable, such as tile_x, not {name!r}.")
    values = several(given)
    if not values or not all(isinstance(value, int | float | str) for value in values):
        raise LabError(f"{name} takes one or more numbers or words, not {given!r}.")
    return Parameter(name, tuple(dict.fromkeys(values)))


def _constraints(given: Any, parameters: Sequence[str]) -> list[Constraint]:
    worded = given.items() if isinstance(given, Mapping) else [(None, r) for r in several(given)]
    constraints = []
    for words, rule in worded:
        if not callable(rule):
            raise LabError(
                f"a constraint is a function, such as lambda x, y: x <= y, not {rule!r}."
            )
        holds = Formula.of(rule, parameters, "constraints")
        text = words or function_text(rule) or f"a constraint on {', '.join(holds.names)}"
        constraints.append(Constraint(text.strip(), holds))
    return constraints


def _computed(reference: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    for name in argument_names(reference):
        if name not in arguments:
            raise LabError(f"in reference: {unknown('argument', name, arguments)}")
    return reference(*(arguments[name] for name in argument_names(reference)))
