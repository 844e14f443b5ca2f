"""What `labkit.kernel` and `labkit.function` share: turning their options into an experiment's."""

import keyword
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from labkit.custom.arguments import Arguments
from labkit.custom.formulas import Formula
from labkit.custom.function_text import function_text
from labkit.custom.reference import Reference
from labkit.errors import LabError, unknown
from labkit.experiment import METRICS, Constraint, Experiment, Metric, Parameter, Selection, Space
from labkit.experiment.importers.names import metric_named
from labkit.experiment.parameter import several
from labkit.experiment.sizes import usual_sizes
from labkit.experiment.table import MOST_ROWS, check_rows

Rule = Callable[..., object] | str


class Definition:
    """The parameters and arguments, and with them, all that is made from them."""

    def __init__(self, arguments: Any, parameters: Selection, order: str) -> None:
        if (
            not isinstance(parameters, Mapping)
            or not parameters
            or not (isinstance(arguments, Mapping) or callable(arguments))
        ):
            raise LabError(
                "arguments and parameters are mappings by name, with at least one parameter."
            )
        self._parameters = [_parameter(*each) for each in parameters.items()]
        self.example = {each.name: each.allowed[0] for each in self._parameters}
        self.arguments = Arguments(arguments, self.example, order)

    def formula(self, given: Any, what: str) -> Formula:
        return Formula.of(given, list(self.example), what)

    def space(self, constraints: Any) -> Space:
        return Space(self._parameters, self._constraints(constraints))

    def shared_fields(
        self,
        reference: Reference,
        constraints: Any,
        work: tuple[Any, Any],
        metrics: Mapping[str, Any] | None,
        sizes: Sequence[str] | None,
        baseline: Experiment | None,
        extent: Sequence[str] = (),
        tuned: Sequence[str] = (),
    ) -> dict[str, Any]:
        """`extent` are parameters that the launch's size follows, and `tuned` those that shape
        it."""
        flops, nbytes = self.formula(work[0], "flops"), self.formula(work[1], "bytes")
        if baseline is not None and not isinstance(baseline, Experiment):
            raise LabError("a baseline is an experiment, such as labkit.function makes.")
        if sizes is None:
            arguments = self.arguments
            problem = {*arguments.depend_on(arguments.layouts), *flops.names}
            named = set(usual_sizes(self.example)) & {
                *problem,
                *extent,
                *arguments.depend_on(arguments.names),
            }
            sizes = [name for name in self.example if name in named or name in problem - set(tuned)]
        for name in (sizes := several(sizes)):
            if name not in self.example:
                raise LabError(f"in sizes: {unknown('parameter', name, self.example)}")
        if reference.plain:  # it is run again for each size
            reference.depends_on += [name for name in sizes if name not in reference.depends_on]
        slow = {*reference.depends_on, *sizes}
        return {
            "arguments": self.arguments,
            "parameters": [replace(each, setup=each.name in slow) for each in self._parameters],
            "constraints": self._constraints(constraints),
            "reference": reference,
            "flops": flops,
            "bytes": nbytes,
            "own": self._metrics(metrics or {}),
            "sizes": tuple(sizes),
            "baseline": baseline,
        }

    def _constraints(self, given: Any) -> list[Constraint]:
        worded = (
            given.items() if isinstance(given, Mapping) else [(None, r) for r in several(given)]
        )
        constraints = []
        for words, rule in worded:
            if not (callable(rule) or isinstance(rule, str)):
                raise LabError(
                    'a constraint is a function, such as lambda x, y: x <= y, or text, such as "x '
                    f'<= y"; not {rule!r}.'
                )
            holds = self.formula(rule, "constraints")
            text = words or (rule if isinstance(rule, str) else function_text(rule))
            constraints.append(
                Constraint((text or f"a constraint on {', '.join(holds.names)}").strip(), holds)
            )
        return constraints

    def _metrics(self, given: Mapping[str, Any]) -> dict[str, tuple[Formula, Metric]]:
        own: dict[str, tuple[Formula, Metric]] = {}
        for name, entry in given.items():
            rule, direction = (
                entry if isinstance(entry, tuple) else (entry, metric_named(name)[1].direction)
            )
            if name in (*METRICS, *self.example, "status", "message"):
                raise LabError(
                    f"{name} is already a column of the results. Give the metric another name."
                )
            if direction not in (None, "min", "max"):
                raise unknown("direction", direction, ("min", "max"))
            known = [*self.example, *METRICS, "of_baseline", *own]
            own[name] = Formula.of(rule, known, f"the metric {name}"), Metric("", direction)
        return own


def _parameter(name: str, given: Any) -> Parameter:
    if not (isinstance(name, str) and name.isidentifier()) or keyword.iskeyword(name):
        raise LabError(f"a parameter is named like a variable, such as tile_x, not {name!r}.")
    if isinstance(given, range) and given.step > 0 and given[10_000:]:
        check_rows(1 + (given[-1] - given[0]) // given.step, name)
        return Parameter(name, given)
    many = isinstance(given, Iterable) and not isinstance(given, str)
    values = several(islice(given, MOST_ROWS + 1) if many else given)
    check_rows(len(values), name)
    if not values or not all(isinstance(value, int | float | str) for value in values):
        raise LabError(f"{name} takes one or more numbers or words, not {given!r}.")
    return Parameter(name, tuple(dict.fromkeys(values)))
