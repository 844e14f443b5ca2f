"""One trial on a device: check first, then time, then the meters."""

import math
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from labkit.devices import Device, Launch
from labkit.devices.occupancy import occupancy
from labkit.devices.simulator import NO_TIMINGS, SIMULATOR
from labkit.errors import LabError
from labkit.experiment.experiment import Case, Experiment, Work, Workbench
from labkit.experiment.parameter import Config
from labkit.experiment.trial import Settings, Trial
from labkit.meters.instruments import Instruments
from labkit.meters.timeline import Timeline
from labkit.meters.timing import Timing, wall_ms
from labkit.parallel import world

_DIGITS = 6


@cache
def instruments(device: Device) -> Instruments:
    return Instruments(device)


@dataclass
class _Findings:
    metrics: dict[str, float | None] = field(default_factory=dict)
    method: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    timeline: Timeline | None = None


def measure(
    experiment: Experiment,
    workbench: Workbench,
    config: Config,
    settings: Settings,
    timeline: bool = False,
) -> Trial:
    device, found = workbench.device, _Findings()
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

    timing = _time(device, case, settings, first_ms, found)
    work = case.work() if callable(case.work) else case.work
    _rates(work, timing.median_ms / 1e3, found)
    if case.measurements:
        found.metrics |= case.measurements()
    if case.derived:
        found.metrics |= case.derived(found.metrics)
    if timeline and case.timeline:
        found.timeline = case.timeline()
    if main and device.info.nvidia:
        _resources(main, found)
        _activity(device, case, settings, main if timeline and not case.timeline else None, found)
    if settings.energy:
        _energy(device, case, work, timing, found)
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

    def watch(launch: Launch) -> None:
        nonlocal main
        if main is None or rank(launch) > rank(main):
            main = launch
        launch.enqueue()

    for step in filter(None, (case.reset, case.poison)):
        step()
    compiled = device.spent_ms["compile"]
    with device.observed(watch):
        taken_ms = wall_ms(device, case.run)
    return main, taken_ms - (device.spent_ms["compile"] - compiled)


def _time(
    device: Device, case: Case, settings: Settings, first_ms: float, found: _Findings
) -> Timing:
    timer = instruments(device).timer
    if case.wall_clock:
        timing = timer.by_wall_clock(
            case.run, case.reset, settings.repeats, settings.cold, first_ms
        )
    else:
        timing = timer.by_events(case.run, case.reset, settings.repeats, settings.cold, first_ms)
    found.method["timed_by"] = "wall clock" if case.wall_clock else "device events"
    found.method["cache_state"] = "cold" if settings.cold else "warm"
    found.metrics |= {
        "time": timing.median_ms,
        "time_spread": timing.spread_percent,
        "repeats": len(timing.samples_ms),
        "launch_time": timing.launch_ms,
    }
    return timing


def _rates(work: Work, seconds: float, found: _Findings) -> None:
    amounts = ("gflops", work.flops, 1e9), ("bandwidth", work.bytes, 1e9), ("rate", work.units, 1)
    for name, amount, scale in amounts:
        if amount is not None and seconds > 0:
            found.metrics[name] = amount / scale / seconds
    found.method["roof"] = work.roof


def _resources(main: Launch, found: _Findings) -> None:
    if resources := main.kernel.resources():
        shared, limits = resources.shared_bytes + main.shared_bytes, main.kernel.device.info.limits
        found.metrics |= {
            "registers": resources.registers,
            "spill_bytes": resources.spill_bytes,
            "shared_bytes": shared,
            "occupancy": occupancy(limits, math.prod(main.block), resources.registers, shared),
        }


def _activity(
    device: Device, case: Case, settings: Settings, draw: Launch | None, found: _Findings
) -> None:
    meters, run = instruments(device), case.metered or case.run

    def ready() -> None:
        if case.reset:
            case.reset()
        if settings.cold:
            meters.timer.empty_cache()

    try:
        if draw or not settings.counters:
            ready()
            traced = meters.tracer.read(run, draw)
            found.timeline = found.timeline or traced.timeline
            found.metrics["sm_efficiency"] = traced.sm_efficiency
            found.method["sm_efficiency_by"] = "trace"
        if settings.counters:
            ready()
            found.metrics |= vars(meters.counters.read(run))
            found.method["sm_efficiency_by"] = "counter"
    except LabError as error:
        found.notes.append(f"sm_efficiency could not be read: {error}")


def _energy(device: Device, case: Case, work: Work, timing: Timing, found: _Findings) -> None:
    def run() -> None:
        if case.reset:
            case.reset()
        case.run()

    energy = instruments(device).energy.read(run, timing.median_ms)
    found.metrics |= {"energy": energy.joules, "power": energy.watts}
    if work.flops is not None:
        found.metrics["gflops_per_watt"] = work.flops / 1e9 / energy.joules
