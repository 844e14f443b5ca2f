"""A user's arguments: arrays and scalars, each fixed or made from the configuration."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labkit.custom.formulas import Formula
from labkit.custom.host_arrays import axes_of, fields, is_scalar, layout_of, library_of, on_host
from labkit.devices import Array
from labkit.errors import LabError, unknown
from labkit.experiment import Config

Arrays = dict[str, NDArray[Any]]


class Arguments:
    """`given` maps each name to a value or a formula, or is one function that returns them all.

    Formulas are tried at `example`, a first configuration, to learn which of them make arrays.
    """

    def __init__(self, given: Any, example: Config, order: str = "C") -> None:
        if not isinstance(order, str) or order.upper() not in ("C", "F", "A", "K"):
            raise unknown("order", order, ("C", "K", "F", "A"))
        self._order: Any = order.upper()
        self.reordered: list[str] = []  # arrays that were given in another order than they now have
        self.libraries: set[str] = set()  # that the arrays came from
        self._whole = Formula.of(given, list(example), "arguments") if callable(given) else None
        values = self._whole.at(example) if self._whole else given
        if not isinstance(values, Mapping):
            raise LabError("arguments is a mapping by name, or a function that returns one.")
        self.names = list(values)
        self.formulas: dict[str, Formula] = {}  # of all but the fixed arrays
        self._fixed: Arrays = {}
        made: Arrays = {}
        for name, value in values.items():
            if self._whole or callable(value) or is_scalar(value):
                formula = self._whole or Formula.of(value, list(example), f"the argument {name}")
                self.formulas[name] = formula
                value = value if self._whole else _tried(formula, example)
                if not is_scalar(value):
                    made[name] = self._taken(value, name)
            else:
                self._fixed[name] = self._taken(value, name)
        first = {
            name: (self._fixed | made)[name] for name in self.names if name in (*self._fixed, *made)
        }
        self.layouts: dict[str, Array] = {name: layout_of(array) for name, array in first.items()}
        self.digests = {name: data_digest([array]) for name, array in first.items()}
        self._scalars: dict[
            object, dict[str, Any]
        ] = {}  # of the function for all, by its arguments

    def depend_on(self, names: Iterable[str]) -> list[str]:
        """The parameters that these arguments are made from."""
        formulas = [self.formulas[name] for name in names if name in self.formulas]
        return list(dict.fromkeys(name for formula in formulas for name in formula.names))

    def arrays(self, config: Config) -> Arrays:
        """Those from formulas are made anew."""
        values = self._whole_at(config) if self._whole else {}
        return {
            name: self._fixed[name]
            if name in self._fixed
            else self._taken(values[name] if values else self.formulas[name].at(config), name)
            for name in self.layouts
        }

    def scalars(self, config: Config) -> dict[str, Any]:
        if not self._whole:
            return {
                n: each.at(config) for n, each in self.formulas.items() if n not in self.layouts
            }
        if (key := tuple(config[name] for name in self._whole.names)) not in self._scalars:
            self._whole_at(config)
        return self._scalars[key]

    def _whole_at(self, config: Config) -> Mapping[str, Any]:
        assert self._whole
        values: Mapping[str, Any] = self._whole.at(config)
        key = tuple(config[name] for name in self._whole.names)
        self._scalars[key] = {n: values[n] for n in self.names if n not in self.layouts}
        return values

    def _taken(self, value: Any, name: str) -> NDArray[Any]:
        given = on_host(value, name)
        self.libraries.add(library_of(value))
        array: NDArray[Any] = np.asarray(given, order=self._order)
        if axes_of(given) and not axes_of(array) and name not in self.reordered:
            self.reordered.append(name)
        return array


def _tried(formula: Formula, example: Config) -> Any:
    """The example may break a constraint that keeps a scalar's formula from dividing by zero."""
    try:
        return formula.at(example)
    except (ArithmeticError, LookupError, LabError):
        return 0


def data_digest(arrays: Iterable[NDArray[Any]]) -> str:
    """Field by field, since the padding in a struct holds anything."""
    hashed = hashlib.sha256()
    for array in arrays:
        for _, part in fields(array) if not array.dtype.hasobject else ():
            hashed.update(np.ravel(part, "K").view(np.uint8).data)
    return hashed.hexdigest()


def called_by_name(
    function: Callable[..., Any], names: Sequence[str], *scopes: Mapping[str, Any]
) -> Any:
    """Call with the value of each name, from the first scope that has it."""
    return function(*(next(scope[name] for scope in scopes if name in scope) for name in names))
