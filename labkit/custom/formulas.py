"""Settings that may depend on the configuration, and the text that identifies users' functions."""

import ast
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import CodeType
from typing import Any

from labkit.errors import LabError, unknown
from labkit.experiment import Config
from labkit.experiment.table import argument_names


@dataclass(frozen=True)
class Formula:
    """A constant, a parameter's name, a function of named parameters, or a tuple of these."""

    given: Any
    names: tuple[str, ...]

    @classmethod
    def of(cls, given: Any, parameters: Sequence[str], what: str) -> "Formula":
        names = tuple(dict.fromkeys(_names(given)))
        for name in names:
            if name not in parameters:
                raise LabError(f"in {what}: {unknown('parameter', name, parameters)}")
        return cls(given, names)

    def at(self, config: Config) -> Any:
        return _value(self.given, config)

    @property
    def __signature__(self) -> inspect.Signature:
        """A space reads this to learn which parameters to pass."""
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return inspect.Signature([inspect.Parameter(name, kind) for name in self.names])

    def __call__(self, *values: Any) -> Any:
        return self.at(dict(zip(self.names, values, strict=True)))


def _names(given: Any) -> Iterator[str]:
    if isinstance(given, str):
        yield given
    elif callable(given):
        yield from argument_names(given)
    elif isinstance(given, tuple | list):
        for part in given:
            yield from _names(part)


def _value(given: Any, config: Config) -> Any:
    if isinstance(given, str):
        return config[given]
    if callable(given):
        given = given(*(config[name] for name in argument_names(given)))
        return tuple(given) if isinstance(given, list) else given
    return (
        tuple(_value(part, config) for part in given) if isinstance(given, tuple | list) else given
    )


def function_text(function: Callable[..., Any]) -> str | None:
    """A function's source, or for a lambda, its expression. None if typed at a bare prompt."""
    with suppress(OSError, TypeError, SyntaxError):
        if getattr(function, "__name__", "") != "<lambda>":
            return inspect.getsource(function)
        code = function.__code__
        nearby = [
            node.body
            for node in ast.walk(ast.parse("".join(inspect.findsource(function)[0])))
            if isinstance(node, ast.Lambda) and node.lineno == code.co_firstlineno
        ]
        # Several lambdas may share a line. This one's holds the column of its instructions.
        spots = [(line, column) for line, _, column, _ in code.co_positions() if line and column]
        for body in nearby:
            first, last = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
            if len(nearby) == 1 or any(first <= spot < last for spot in spots):
                return ast.unparse(body)
    return None


def described(value: Any, spell: Callable[[str], str] = str, seen: set[int] | None = None) -> str:
    """Text that changes when a function does, or a device function or constant that it uses.

    `spell` is given each function's source, and may leave out what does not count.
    """
    seen = set() if seen is None else seen
    function = getattr(value, "py_func", value)
    if isinstance(value, tuple | list):
        return f"({', '.join(described(part, spell, seen) for part in value)})"
    if not inspect.isfunction(function):
        return repr(value) if isinstance(value, int | float | str | None) else type(value).__name__
    if id(function) in seen:
        return ""
    seen.add(id(function))
    cells = (cell.cell_contents for cell in function.__closure__ or ())
    scope = function.__globals__ | dict(zip(function.__code__.co_freevars, cells, strict=True))
    codes = list(_codes(function.__code__))
    text = function_text(function)
    parts = [spell(text) if text else "# no source: " + repr([_essence(code) for code in codes])]
    for name in dict.fromkeys(name for code in codes for name in code.co_names + code.co_freevars):
        used = scope.get(name)
        if isinstance(used, int | float | str | tuple):
            parts.append(f"{name} = {described(used, spell, seen)}")
        elif hasattr(used, "py_func") or (
            inspect.isfunction(used) and used.__module__ == function.__module__
        ):
            parts.append(described(used, spell, seen))
    return "\n".join(parts)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _essence(code: CodeType) -> tuple[object, ...]:
    constants = [constant for constant in code.co_consts if not isinstance(constant, CodeType)]
    return code.co_code.hex(), code.co_names, constants
