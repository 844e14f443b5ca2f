"""`scaling`: one solve split over one-core devices, against as many copies that share nothing."""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from statistics import harmonic_mean, median, median_low
from typing import Any

from labkit.bench.outcome import Outcome
from labkit.devices import DeviceInfo, find_device
from labkit.devices.host import host
from labkit.errors import LabError
from labkit.experiment import Case, Config, Experiment, Metric, Space, Trial, Workbench
from labkit.experiment.live_runner import LiveRunner
from labkit.experiment.registry import find_experiment, parts
from labkit.experiment.sweep import each_config
from labkit.parallel import world

_MOST_DEVICES, _ROUNDS = 8, 3
_WAYS = ("devices", "ranks")
_OF_ALL_COPIES = {
    "mean_time": Metric("ms", "min", "of one run, at the copies' mean rate"),
    "slowest_time": Metric("ms", "min", "of one run, on the slowest copy"),
}


class Copies(Experiment):
    """Every rank does the whole of another experiment's trial by itself, and all start together.

    They compete for memory and for the clock rate, as the members of a split solve do.
    """

    def __init__(self, original: Experiment, count: int) -> None:
        self._original, self._count = original, count
        self.name, self.title = f"{original.name}-copies", f"{original.title}, {count} times over"
        self.metrics, self.timeout_s = {**original.metrics, **_OF_ALL_COPIES}, original.timeout_s

    def space(self, device: DeviceInfo) -> Space:
        return self._original.space(device)

    def sources(self) -> Mapping[str, str]:
        return self._original.sources()

    def ranks(self, config: Config) -> int:
        return self._count

    def prepare(self, workbench: Workbench, config: Config) -> Case:
        case = self._original.prepare(workbench, config)

        seconds = []

        def run() -> None:
            began = time.perf_counter()
            case.run()
            seconds.append(time.perf_counter() - began)

        def measurements() -> dict[str, float]:
            each_ms = world().allgather(1e3 * median(seconds[1:] or seconds))  # after the warm-up
            return {"mean_time": harmonic_mean(each_ms), "slowest_time": max(each_ms)}

        def reset() -> None:
            if case.reset:
                case.reset()
            world().barrier()

        def check() -> str | None:
            """The copies are alike. A check may use every core, so it waits until all have run."""
            world().barrier()
            return case.check() if case.check and world().rank == 0 else None

        return replace(case, run=run, reset=reset, check=check, measurements=measurements)


def scaling(wanted: str | None) -> Outcome:
    """The worst of the problems that workloads list in `SCALING`, in one process and over ranks."""
    cpu = find_device(wanted if wanted and find_device(wanted).kind == "cpu" else "cpu")
    count = min(cpu.limits.multiprocessors, _MOST_DEVICES)
    if count < 2:
        raise LabError("there is only one core to split a solve over.")
    problems = {
        name: problem
        for module in parts("benchmark")
        for name, problem in getattr(module, "SCALING", {}).items()
    }
    rows = []
    for name, problem in problems.items():
        for row in compared(name, problem, cpu, count):
            # The whole takes minutes, so a run that is cut short should leave what it has found.
            verdict = row.get("wrong") or f"{row['ratio']:.3g}×"
            print(f"scaling, {name} over {row['over']}: {verdict}", file=sys.stderr)
            rows.append(row)
    if wrong := next((row["wrong"] for row in rows if "wrong" in row), None):
        return Outcome(0.0, 1.0, "runs/s", f"{count} independent copies", host().name, wrong)
    worst = min(rows, key=lambda row: row["ratio"])
    return Outcome(
        1e3 / worst["time"],
        count * 1e3 / worst["copies_time"],
        "runs/s",
        f"{count} independent copies of {worst['experiment']}",
        host().name,
        details={"devices": count, "problems": problems, "runs": rows},
    )


def compared(
    name: str, problem: Mapping[str, Any], cpu: DeviceInfo, count: int
) -> list[dict[str, Any]]:
    """A row for each way to split the problem, from its median round. Times are in milliseconds.

    The copies and the split solves take turns, since a shared host's speed drifts.
    """
    experiment = find_experiment(name)
    with ExitStack() as running:

        def measuring(of: Experiment, over: str, devices: int) -> Callable[[], Trial]:
            runner = running.enter_context(closing(LiveRunner(of, cpu)))
            (config,) = each_config(
                runner.configurations({**problem, "over": over, "devices": devices})
            )
            return partial(runner.measure, config)

        turns = [measuring(Copies(experiment, count), "devices", 1)]
        turns += [measuring(experiment, over, count) for over in _WAYS]
        copies, *splits = zip(*([turn() for turn in turns] for _ in range(_ROUNDS)), strict=True)
    return [
        {"experiment": name, "over": over} | median_round(experiment, copies, split, count)
        for over, split in zip(_WAYS, splits, strict=True)
    ]


def median_round(
    experiment: Experiment, copies: Sequence[Trial], splits: Sequence[Trial], count: int
) -> dict[str, Any]:
    if failed := next((each for each in (*copies, *splits) if each.status != "ok"), None):
        return {"wrong": f"{experiment.name} is {failed.status}: {failed.message}"}
    ratios = [
        alone.metrics["mean_time"] / count / split.metrics["time"]
        for alone, split in zip(copies, splits, strict=True)
    ]
    at = ratios.index(median_low(ratios))
    kept = {"time", *experiment.metrics}
    return {
        "ratio": ratios[at],
        "each_round": ratios,
        "copies_time": copies[at].metrics["mean_time"],
        "slowest_copy_time": copies[at].metrics["slowest_time"],
    } | {name: value for name, value in splits[at].metrics.items() if name in kept}
