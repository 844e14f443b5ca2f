"""What a user's kernel and a user's function share: their arrays, their checks and their work."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from labkit.custom.arguments import Arguments, Arrays, data_digest
from labkit.custom.expected import Expected
from labkit.custom.formulas import Formula
from labkit.custom.function_text import described
from labkit.custom.host_arrays import on_host
from labkit.custom.reference import RESULT, Reference
from labkit.custom.resident import Bare, Resident
from labkit.devices import Array, DeviceInfo
from labkit.errors import LabError
from labkit.experiment import (
    Case,
    Config,
    Constraint,
    Experiment,
    Metric,
    Parameter,
    Space,
    Work,
    Workbench,
)
from labkit.experiment.fingerprint import digest, python_code
from labkit.experiment.parameter import spelled


@dataclass(frozen=True)
class Bound:
    """The user's code, ready to run on some arrays."""

    run: Callable[[], object]
    const: Collection[str] = ()  # the arrays that it promises not to change
    identity: Hashable | None = None  # of its binary and launch
    result: Callable[[], Any] | None = None  # what the last run returned


@dataclass(frozen=True)
class _Problem:
    resident: Resident
    result: Any  # what a function should return
    token: object  # stands for this very set of arrays


@dataclass(eq=False, repr=False, kw_only=True)
class UserExperiment(Experiment):
    name: str
    arguments: Arguments
    parameters: Sequence[Parameter]
    constraints: Sequence[Constraint]
    reference: Reference
    flops: Formula
    bytes: Formula
    own: Mapping[str, tuple[Formula, Metric]]  # the user's metrics
    sizes: Sequence[str] | None
    baseline: Experiment | None

    def __post_init__(self) -> None:
        self.title = self.name
        self.metrics = {name: metric for name, (_, metric) in self.own.items()}
        speed = "gflops" if self.flops.given else "bandwidth" if self.bytes.given else "time"
        self.shown = ("sm_efficiency", speed)

    def __repr__(self) -> str:
        names = ", ".join(parameter.name for parameter in self.parameters)
        return (
            f"<Experiment {self.name}({names}), "
            f"{'checked' if self.reference.given else 'unchecked'}>"
        )

    @abstractmethod
    def _bind(self, workbench: Workbench, config: Config, arrays: Mapping[str, Array]) -> Bound: ...

    def space(self, device: DeviceInfo) -> Space:
        return Space(self.parameters, self.constraints)

    def prepare(self, workbench: Workbench, config: Config) -> Case:
        key = [config[name] for name in self.reference.depends_on]
        if workbench.bare:
            bare = workbench.keep(
                "arrays", key, lambda: Bare(workbench.device, self.arguments.arrays(config))
            )
            return Case(self._bind(workbench, config, bare.arrays).run, None, reset=bare.reset)
        problem = workbench.keep("arrays", key, lambda: self._problem(workbench, config))
        resident = problem.resident
        bound, scalars = (
            self._bind(workbench, config, resident.arrays),
            self.arguments.scalars(config),
        )

        def recheck() -> str | None:
            return resident.stray_write(bound.const) or self._hinted(resident.mismatch())

        def check() -> str | None:
            return recheck() or self._hinted(self._on_the_host(problem, bound, scalars, config))

        double = any(a.dtype in (np.float64, np.complex128) for a in resident.arrays.values())
        work = Work(
            self.flops.at(config), self.bytes.at(config), roof="double" if double else "single"
        )
        return Case(
            run=bound.run,
            check=check,
            work=work,
            reset=resident.reset,
            poison=resident.start_afresh,
            wall_clock=workbench.device.info.backend == "host",
            note=lambda: self._scratch_note(resident),
            checked=self.reference.given,
            recheck=recheck,
            identity=bound.identity
            and (
                bound.identity,
                problem.token,
                work,
                *(config.get(n) for n in self.reference.checked_names()),
            ),
        )

    def own_metrics(self, config: Config, metrics: Mapping[str, float]) -> Mapping[str, float]:
        known, found = {**metrics, **config}, {}
        for name, (formula, _) in self.own.items():
            # One that needs a metric which this device does not give is missing too.
            if known.keys() >= set(formula.names):
                try:
                    known[name] = found[name] = float(formula.at(known))
                except ArithmeticError:
                    continue
        return found

    def verdict_hash(self) -> str:
        formulas, layouts = self.arguments.formulas, self.arguments.layouts
        makers = {n: described(f.given, python_code, data=data_digest) for n, f in formulas.items()}
        scalars = [
            repr(f.given) if isinstance(f.given, np.generic | complex) else makers[n]
            for n, f in formulas.items()
            if n not in layouts
        ]
        unread = () if self.reference.plain else self.reference.outputs
        inputs = [each for name, each in self.arguments.digests.items() if name not in unread]
        data = (
            inputs,
            self._other_data(),
            [makers.get(name) for name in layouts],
        )
        parts = self.reference.tolerance, self.reference.identity(), scalars, data
        return "-".join(digest(part)[:8] for part in parts)

    def _other_data(self) -> object:
        """Stands for any input that is no argument."""
        return ""

    def _shapes_and_formulas(self, spell: Callable[[str], str], scalars: bool) -> list[object]:
        """The arguments' part in the kernel's hash. Fixed scalars count only with `scalars`."""
        formulas, layouts, facts = self.arguments.formulas, self.arguments.layouts, list[object]()
        for name in self.arguments.names:
            if name in formulas:
                counts = scalars or formulas[name].names
                facts.append(described(formulas[name].given, spell) if counts else "")
            else:
                layout = layouts[name]
                facts.append((layout.shape, layout.dtype.str, *(layout.axes or ())))
        return facts

    def _problem(self, workbench: Workbench, config: Config) -> _Problem:
        arrays, outputs = self.arguments.arrays(config), self.reference.outputs
        if self.reference.plain is None:
            expected, result = self.reference.expected(
                arrays, self.arguments.scalars(config), config
            )
        else:
            values, outputs = self._by_plain_configuration(workbench, config, arrays)
            expected, result = self.reference.made_of(values, arrays)
        return _Problem(Resident(workbench, arrays, outputs, expected), result, object())

    def _by_plain_configuration(
        self, workbench: Workbench, config: Config, arrays: Arrays
    ) -> tuple[dict[str, Any], list[str]]:
        """What it leaves in the arrays, and which outputs it writes whole and does not read."""
        assert self.reference.plain
        plain = {p.name: p.allowed[0] for p in self.parameters} | dict(self.reference.plain)
        plain |= {name: config[name] for name in (*self.reference.depends_on, *(self.sizes or ()))}
        resident = Resident(workbench, arrays)
        try:
            bound = self._bind(workbench, plain, resident.arrays)
            resident.start_afresh()
            bound.run()
            fault = resident.stray_write(bound.const)
        except LabError as error:
            fault = str(error)
        if fault:
            raise LabError(
                f"the reference configuration {spelled(self.reference.plain)} fails: {fault}"
            )
        values = {
            name: resident.download(name) for name in self.reference.outputs or resident.changed
        }
        if bound.result and (result := bound.result()) is not None and not values:
            return {RESULT: result}, []
        if not values:
            raise LabError(
                f"the reference configuration {spelled(self.reference.plain)} changes no array."
            )
        resident.start_afresh()
        for name in self.reference.outputs:
            workbench.device.fill(resident.arrays[name], 0xFF)
        bound.run()
        # An output with a border that no configuration writes starts from the user's own values.
        whole = [
            name
            for name in self.reference.outputs
            if not Expected.of(
                values[name], name, arrays[name], *self.reference.tolerance
            ).mismatch(resident.download(name), name)
        ]
        return values, whole

    def _on_the_host(
        self, problem: _Problem, bound: Bound, scalars: Config, config: Config
    ) -> str | None:
        names, resident = self.reference.checked_names(), problem.resident
        outcome = {name: resident.download(name) for name in names if name in resident.arrays}
        if bound.result and (problem.result is not None or RESULT in names):
            if (returned := bound.result()) is None:
                return "it returned nothing"
            result = outcome.setdefault(RESULT, on_host(returned, "the result"))
            if problem.result is not None:
                if result.shape != problem.result.shape:
                    return (
                        f"the result has shape {result.shape}, and its reference "
                        f"{problem.result.shape}"
                    )
                expected = Expected.of(problem.result, RESULT, result, *self.reference.tolerance)
                if wrong := expected.mismatch(result, RESULT):
                    return wrong
        return self.reference.own_verdict(outcome, scalars, config)

    def _hinted(self, wrong: str | None) -> str | None:
        if not (wrong and (names := self.arguments.reordered)):
            return wrong
        return (
            f"{wrong}. {', '.join(names)} came in another order than C's, such as Fortran's, and "
            'was copied to C order. Pass order="K" to keep it.'
        )

    def _scratch_note(self, resident: Resident) -> str:
        names = [n for n in resident.uncovered() if n not in self.reference.checked_names()]
        if not (names and self.reference.given):
            return ""
        return (
            f"It changed {', '.join(names)}, which no reference covers. That is fine for "
            "scratch space."
        )
