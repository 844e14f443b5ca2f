"""One trial on a device: check first, then time, then the meters."""

import math
from dataclasses import dataclass, replace

from labkit.devices import Device, Launch
from labkit.devices.simulator import NO_TIMINGS, SIMULATOR
from labkit.experiment.experiment import Case, Experiment, Work, Workbench
from labkit.experiment.parameter import Config, spelled
from labkit.experiment.trial import Trial
from labkit.meters import instruments
from labkit.meters.meter import Readings, Settings, Subject
from labkit.meters.timing import wall_ms
from labkit.parallel import world

_DIGITS = 6
_MOST_REMEMBERED = 10_000


@dataclass(frozen=True)
class Request:
    """What is wanted of one trial, beyond the settings of all."""

    timeline: bool = False
    give_up_ms: float | None = None  # a first timed run that is slower is not repeated
    reuse: bool = False  # another configuration's figures will do, if its binary and launch match


def measure(
    experiment: Experiment,
    workbench: Workbench,
    config: Config,
    settings: Settings,
    request: Request = Request(),
) -> Trial:
    device, found = workbench.device, Readings()
    spent = dict(device.spent_ms)
    case = experiment.prepare(workbench, config)
    found.metrics["transfer_time"] = device.spent_ms["transfer"] - spent["transfer"]
    if request.reuse and not request.timeline and (twin := workbench.timed.get(case.identity)):
        method = {**twin.method, "same_as": spelled(twin.config)}
        return replace(twin, config=config, method=method, timeline=None)

    main, first_ms, wrong = checked_run(device, case)
    found.metrics["compile_time"] = device.spent_ms["compile"] - spent["compile"]
    found.method["checked"] = case.check is not None and case.checked
    if main:
        found.method |= {"threads_per_block": math.prod(main.block), "blocks": math.prod(main.grid)}
    if wrong:
        return Trial(config, "wrong", message=wrong, method=found.method)
    if device.info == SIMULATOR:
        return Trial(
            config, "ok", message=f"{NO_TIMINGS} {_note(case)}".strip(), method=found.method
        )

    subject = Subject(
        *(device, settings, case.run, case.metered or case.run, case.reset, main, first_ms),
        wall_clock=case.wall_clock,
        timeline=request.timeline and not case.timeline,
        give_up_ms=request.give_up_ms,
        gathered=world().allgather,
    )
    instruments.read(instruments.METERS[:1], subject, found)
    if wrong := next(filter(None, world().allgather(case.recheck and case.recheck())), None):
        message = f"it passed at first, but after the timed runs, {wrong}"
        return Trial(config, "wrong", message=message, method=found.method)
    # The experiment's own figures are of the timed runs, so they come before any other run.
    _rates(case.work() if callable(case.work) else case.work, found)
    if case.measurements:
        found.metrics |= case.measurements()
    if case.derived:
        found.metrics |= case.derived(found.metrics)
    if request.timeline and case.timeline:
        found.timeline = case.timeline()
    instruments.read(instruments.METERS[1:], subject, found)
    message = " ".join(filter(None, [_note(case), *found.notes]))
    trial = Trial(
        config, "ok", rounded(found.metrics), message, found.method, timeline=found.timeline
    )
    if case.identity and len(workbench.timed) < _MOST_REMEMBERED and "spoilt" not in found.method:
        workbench.timed.setdefault(case.identity, replace(trial, timeline=None))
    return trial


def rounded(metrics: dict[str, float | None]) -> dict[str, float]:
    return {
        name: float(f"{value:.{_DIGITS}g}")
        for name, value in metrics.items()
        if value is not None and math.isfinite(value)
    }


def checked_run(device: Device, case: Case) -> tuple[Launch | None, float, str | None]:
    """Its main launch, its time by the wall clock, and what is wrong with its output."""
    main: Launch | None = None

    def rank(launch: Launch) -> tuple[bool, int]:
        return launch.kernel.name == case.main_kernel, math.prod(launch.grid + launch.block)

    def note(launch: Launch) -> None:
        nonlocal main
        if main is None or rank(launch) > rank(main):
            main = launch
        launch.enqueue()

    for step in filter(None, (case.reset, case.poison)):
        step()
    compiled = device.spent_ms["compile"]
    with device.observed(note):
        taken_ms = wall_ms(device, case.run)
    taken_ms -= device.spent_ms["compile"] - compiled
    # Ranks must agree on what follows, or some would wait for ever for the others.
    times, verdicts = zip(*world().allgather((taken_ms, case.check and case.check())), strict=True)
    return main, max(times), next(filter(None, verdicts), None)


def _note(case: Case) -> str:
    return case.note() if callable(case.note) else case.note


def _rates(work: Work, found: Readings) -> None:
    seconds = found.metrics["time"] / 1e3
    amounts = ("gflops", work.flops, 1e9), ("bandwidth", work.bytes, 1e9), ("rate", work.units, 1)
    for name, amount, scale in amounts:
        if amount is not None and seconds > 0:
            found.metrics[name] = amount / scale / seconds
    found.method["roof"] = work.roof
