"""The talk's MOST benchmark as experiments: the ladder on one device, and strips over several."""

from collections.abc import Mapping
from dataclasses import fields

from labkit.devices import DeviceInfo
from labkit.experiment import Case, Config, Experiment, Metric, Parameter, Space, Work, Workbench
from labkit.experiment.experiment import backend_parameter
from labkit.folders import KERNELS as KERNEL_FOLDER
from labkit.parallel import Team, open_team
from labkit.workloads import device_counts
from labkit.workloads.tsunami.course import Course
from labkit.workloads.tsunami.ladder import FLOPS_PER_CELL, KERNELS, MARCHING, Rung, default_rung
from labkit.workloads.tsunami.space import ladder_space, memory_rule, problem_parameters

_FILES = ("most_sweep.cl", "most_march.cl", "most.h", "most_lanes.h", "most_record.h")
CELL_TIME = {"cell_time": Metric("s", "min", "seconds for one cell's time step, as in the talk")}


def _course(workbench: Workbench, team: Team, config: Config, rung: Rung) -> Course:
    size, record = config["size"], bool(config.get("record"))
    # The halo is a whole number of trips deep, so it matters once there is one.
    key = size, rung.precision, record, team.devices, rung.trip if team.size > 1 else 0
    course = workbench.keep("course", key, lambda: Course(team, size, rung, record))
    for strip in course.ocean.strips:
        strip.use(rung)
    return course


def _work(config: Config, rung: Rung) -> Work:
    cells = config["size"] ** 2 * config["steps"]
    return Work(FLOPS_PER_CELL * cells, rung.bytes_per_cell * cells, cells, rung.precision)


def _cell_time(metrics: Mapping[str, float | None]) -> dict[str, float]:
    return {"cell_time": 1 / rate} if (rate := metrics.get("rate")) else {}


class _Most(Experiment):
    unit = "cells"
    convention = (
        f"{FLOPS_PER_CELL} flops a cell and step, land included; seven numbers a cell for each "
        "trip to memory, of which plain and local make two a step. Overlaps are not counted"
    )

    def sources(self) -> Mapping[str, str]:
        return {name: (KERNEL_FOLDER / name).read_text(encoding="utf-8") for name in _FILES}

    def listing(self, config: Config, backend: str) -> str:
        return self.sources()["most_march.cl" if config["kernel"] in MARCHING else "most_sweep.cl"]


class Ladder(_Most):
    name = "tsunami"
    title = "MOST time steps on an N × N sea with islands and open edges"
    metrics = CELL_TIME
    axes = ("bx", "by")
    shown = ("rate", "bandwidth")

    def space(self, device: DeviceInfo) -> Space:
        return ladder_space(device)

    def prepare(self, workbench: Workbench, config: Config) -> Case:
        rung = Rung(**{field.name: config[field.name] for field in fields(Rung)})
        course = _course(workbench, open_team(workbench.device), config, rung)
        return Case(
            run=lambda: course.ocean.advance(config["steps"]),
            reset=course.reset,
            poison=course.poison,
            check=course.check,
            work=_work(config, rung),
            metered=lambda: course.ocean.advance(2 * rung.trip),
            derived=_cell_time,
        )


class Strips(_Most):
    name = "tsunami-strips"
    title = "MOST time steps on an N × N sea, cut into strips over devices"
    metrics = CELL_TIME | device_counts.SPLIT_METRICS
    axes = ("devices", "kernel")
    shown = ("rate", "exchange_time")

    def space(self, device: DeviceInfo) -> Space:
        best = default_rung(device, (1, 1), None, "single").kernel
        kernel = Parameter("kernel", KERNELS, (best,), "the rung of the ladder, in its usual shape")
        parameters = [*problem_parameters(device), backend_parameter(device), kernel]
        return Space(
            [*parameters, *device_counts.device_parameters(device)],
            [memory_rule(device), device_counts.ONE_PROCESS_NEEDS_OPENCL],
        )

    def ranks(self, config: Config) -> int:
        return device_counts.ranks_for(config)

    def prepare(self, workbench: Workbench, config: Config) -> Case:
        asked = device_counts.team_for(workbench.device, config)
        shape = config["size"] // asked.size, config["size"]
        rung = default_rung(asked.devices[0].info, shape, config["kernel"], config["precision"])
        course = _course(workbench, asked, config, rung)
        team, split = course.ocean.team, {}

        def reset() -> None:
            course.reset()
            for device in team.devices:
                device.synchronize()
            team.ranks.barrier()

        def run() -> None:
            team.clock.restart()
            course.ocean.advance_clocked(config["steps"])
            split.update(device_counts.split_metrics(team, team.clock.read()))

        return Case(
            run=run,
            reset=reset,
            poison=course.poison,
            check=course.check,
            work=_work(config, rung),
            wall_clock=True,
            metered=lambda: course.ocean.advance(2 * rung.trip),
            measurements=lambda: split,
            derived=_cell_time,
            note=device_counts.sharing_note(team),
        )


EXPERIMENTS = (Ladder(), Strips())
