"""One trial on a device: check first, then time, then the meters."""

import math

from labkit.devices import Device, Launch
from labkit.devices.simulator import NO_TIMINGS, SIMULATOR
from labkit.experiment.experiment import Case, Experiment, Work, Workbench
from labkit.experiment.parameter import Config
from labkit.experiment.trial import Trial
from labkit.meters import instruments
from labkit.meters.meter import Readings, Settings, Subject
from labkit.meters.timing import wall_ms
from labkit.parallel import world

_DIGITS = 6


def measure(
    experiment: Experiment,
    workbench: Workbench,
    config: Config,
    settings: Settings,
    timeline: bool = False,
) -> Trial:
    device, found = workbench.device, Readings()
    spent = dict(device.spent_ms)
    case = experiment.prepare(workbench, config)
    found.metrics["transfer_time"] = device.spent_ms["transfer"] - spent["transfer"]

    main, first_ms = _first_run(device, case)
    found.metrics["compile_time"] = device.spent_ms["compile"] - spent["compile"]
    found.method["checked"] = case.check is not None
    if main:
        found.method |= {"threads_per_block": math.prod(main.block), "blocks": math.prod(main.grid)}
    # Ranks must agree on what follows, or some would wait for ever for the others.
    verdicts = world().allgather((first_ms, case.check() if case.check else None))
    first_ms = max(taken for taken, _ in verdicts)
    if wrong := next((verdict for _, verdict in verdicts if verdict), None):
        return Trial(config, "wrong", message=wrong, method=found.method)
    if device.info == SIMULATOR:
        return Trial(config, "ok", message=NO_TIMINGS, method=found.method)

    subject = Subject(
        *(device, settings, case.run, case.metered or case.run, case.reset, main, first_ms),
        wall_clock=case.wall_clock,
        timeline=timeline and not case.timeline,
    )
    instruments.read(instruments.METERS[:1], subject, found)
    # The experiment's own figures are of the timed runs, so they come before any other run.
    _rates(case.work() if callable(case.work) else case.work, found)
    if case.measurements:
        found.metrics |= case.measurements()
    if case.derived:
        found.metrics |= case.derived(found.metrics)
    if timeline and case.timeline:
        found.timeline = case.timeline()
    instruments.read(instruments.METERS[1:], subject, found)
    metrics = {
        name: float(f"{value:.{_DIGITS}g}")
        for name, value in found.metrics.items()
        if value is not None and math.isfinite(value)
    }
    message = " ".join(filter(None, [case.note, *found.notes]))
    return Trial(config, "ok", metrics, message, found.method, timeline=found.timeline)


def _first_run(device: Device, case: Case) -> tuple[Launch | None, float]:
    """The run that is checked. Returns its main launch, and its time by the wall clock."""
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
    return main, taken_ms - (device.spent_ms["compile"] - compiled)


def _rates(work: Work, found: Readings) -> None:
    seconds = found.metrics["time"] / 1e3
    amounts = ("gflops", work.flops, 1e9), ("bandwidth", work.bytes, 1e9), ("rate", work.units, 1)
    for name, amount, scale in amounts:
        if amount is not None and seconds > 0:
            found.metrics[name] = amount / scale / seconds
    found.method["roof"] = work.roof
