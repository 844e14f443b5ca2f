"""A space of configurations: parameters, and the constraints between them."""

import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labkit.errors import LabError
from labkit.experiment.parameter import (
    Config,
    Parameter,
    Selection,
    Value,
    check_names,
    several,
    spelled,
)
from labkit.experiment.table import Table, argument_names, check_rows


@dataclass(frozen=True)
class Constraint:
    """A rule in words, and a function whose arguments name parameters or quantities."""

    rule: str
    holds: Callable[..., object]
    detail: Callable[..., str] | None = None  # words for one breach; named arguments too
    strict: bool = False  # a breach is an error, rather than a configuration to leave out

    def breach(self, values: Config) -> str:
        return _call(self.detail, values) if self.detail else f"it breaks the rule: {self.rule}"


def _call(function: Callable[..., Any], values: Config) -> Any:
    return function(*(values[name] for name in argument_names(function)))


@dataclass(frozen=True)
class Space:
    """`quantities` are named functions of parameters and earlier quantities, for rules to use."""

    parameters: Sequence[Parameter]
    constraints: Sequence[Constraint] = ()
    quantities: Mapping[str, Callable[..., Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for constraint in self.constraints:
            used = dict.fromkeys(argument_names(constraint.holds))
            check_names(used, [*self.names, *self.quantities])

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    def __getitem__(self, name: str) -> Parameter:
        return self.parameters[self.names.index(name)]

    def parse(self, selection: Selection) -> dict[str, list[Value]]:
        check_names(selection, self.names)
        for name, given in selection.items():
            check_rows(len(given) if isinstance(given, range) else 1, name)
        chosen = {
            name: list(dict.fromkeys(map(self[name].parse, several(given))))
            for name, given in selection.items()
        }
        for name, values in chosen.items():
            if not values:
                raise LabError(f"the space is empty: {name} was given no values.")
        return chosen

    def configurations(self, selection: Selection | None = None) -> pd.DataFrame:
        """Every valid configuration. Parameters that are not selected take their swept values."""
        chosen, table = self.parse(selection or {}), Table()
        waiting = list(self.constraints)
        for position, parameter in enumerate(self.parameters):
            self._look_ahead(table.rows, position, chosen, waiting)
            table.extend(parameter.name, _choices(parameter, chosen))
            if not table.rows:
                raise LabError(f"the space is empty: {parameter.name} has no value that fits.")
            # Pruning as early as possible is what keeps the table small.
            self._prune(table, waiting)
            for name, quantity in self.quantities.items():
                if name not in table and _ready(quantity, table):
                    table.derive(name, quantity)
                    self._prune(table, waiting)
        return table.frame(self.names)

    def _look_ahead(
        self,
        rows: int,
        start: int,
        chosen: Mapping[str, Sequence[Value]],
        waiting: list[Constraint],
    ) -> None:
        """Refuse before any memory is taken, if the table outgrows the limit before a rule acts."""
        known = set(self.names[:start])
        for parameter in self.parameters[start:]:
            values = chosen.get(parameter.name, parameter.swept)
            if callable(values):
                return
            rows *= len(parameter.allowed if values is None else values)
            check_rows(rows, parameter.name)
            known.add(parameter.name)
            known.update(name for name, each in self.quantities.items() if _ready(each, known))
            if any(_ready(rule.holds, known, rule.detail) for rule in waiting):
                return

    def _prune(self, table: Table, waiting: list[Constraint]) -> None:
        for constraint in [c for c in waiting if _ready(c.holds, table, c.detail)]:
            waiting.remove(constraint)
            passing = table.passing(constraint.holds)
            if not passing.any() or (constraint.strict and not passing.all()):
                example = table.row(int(np.argmin(passing)))
                where = spelled({k: v for k, v in example.items() if k in self.names})
                lead = "cannot run" if constraint.strict else "the space is empty. For example, at"
                raise LabError(f"{lead} {where}: {constraint.breach(example)}.")
            table.keep(passing)

    def violation(self, config: Config) -> str | None:
        """The first rule that a whole configuration breaks, in words."""
        values = dict(config)

        def need(function: Callable[..., Any] | None) -> None:
            for name in argument_names(function) if function else ():
                if name not in values:
                    need(self.quantities[name])
                    values[name] = _call(self.quantities[name], values)

        for constraint in self.constraints:
            need(constraint.holds)
            if not _call(constraint.holds, values):
                need(constraint.detail)
                return constraint.breach(values)
        return None

    def without_followers(self) -> "Space":
        """The much smaller space of what is chosen, leaving out what follows from the choice."""
        leading = [parameter for parameter in self.parameters if not parameter.follows]
        known, quantities = {parameter.name for parameter in leading}, {}
        for name, quantity in self.quantities.items():
            if known.issuperset(argument_names(quantity)):
                known.add(name)
                quantities[name] = quantity
        rules = [c for c in self.constraints if _ready(c.holds, known, c.detail)]
        return Space(leading, rules, quantities)

    def followed(self, config: Config, moved: str | None = None) -> dict[str, Any]:
        """The nearest valid configuration that differs only in following parameters, if any."""
        free = [p.name for p in self.parameters if p.follows and p.name != moved]
        if free and self.violation(config):
            try:
                options = self.configurations({k: v for k, v in config.items() if k not in free})
            except LabError:
                return dict(config)
            # The last one gives way first, so that a flat grid stays flat.
            for name in free:
                gaps = distances(options, {name: config[name]})
                options = options[gaps == gaps.min()]
            return config_at(options, 0)
        return dict(config)


def _ready(function: Callable[..., Any], known: Container[str], also: Any = None) -> bool:
    names = argument_names(function) + (argument_names(also) if also else [])
    return all(name in known for name in names)


def _choices(
    parameter: Parameter, chosen: Mapping[str, Sequence[Value]]
) -> Callable[..., Iterable[Value]]:
    values = chosen.get(parameter.name, parameter.swept)
    if callable(values):
        return values
    return lambda: parameter.allowed if values is None else values


def config_at(configurations: pd.DataFrame, position: int) -> dict[str, Any]:
    """One row as plain Python values. `iloc` would turn whole numbers into floats."""
    record: dict[str, Any] = configurations.iloc[[position]].to_dict("records")[0]
    return record


def nearest(configurations: pd.DataFrame, config: Config) -> dict[str, Any]:
    return config_at(configurations, int(distances(configurations, config).argmin()))


def distances(configurations: pd.DataFrame, config: Config) -> NDArray[np.float64]:
    """Of each row from `config`: by ratio for numbers, and far for words that differ."""
    distance = np.zeros(len(configurations))
    for name, value in config.items():
        column = configurations[name]
        if pd.api.types.is_numeric_dtype(column) and not isinstance(value, str):
            gap = np.abs(np.arcsinh(column.to_numpy(float)) - math.asinh(value))
            # The root prefers one large change to many small ones, so that few sliders jump.
            distance += np.sqrt(np.nan_to_num(gap, nan=100))
        else:
            distance += 100 * (np.asarray(column.array) != value)
    return distance
