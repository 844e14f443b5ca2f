"""What the experiments on the tree and on SPH share."""

from collections.abc import Callable, Iterable, Mapping

from labkit.devices import DeviceInfo
from labkit.experiment import Metric, Parameter
from labkit.workloads import device_counts
from labkit.workloads.tree.gravity import default_tuning
from labkit.workloads.tree.tree_devices import TreeDevices

TREE_FILES = (
    "tree_walk.cl",
    "tree_walk_warp.cl",
    "tree_build.cl",
    "tree_sort.cl",
    "tree_sort_ranges.cl",
)


def block_parameter(device: DeviceInfo, swept: tuple[int, ...] | None = None) -> Parameter:
    allowed = (32, 64, 128, 256, 512) if device.kind == "gpu" else (1, 2, 4, 8, 16, 32, 64)
    usual = (default_tuning(device).block,)
    return Parameter("block", allowed, swept or usual, "work-items in a work-group")


def phase_metrics(phases: Iterable[str]) -> Mapping[str, Metric]:
    return device_counts.SPLIT_METRICS | {
        f"{phase}_time": Metric("ms", "min", f"the median run's {phase} phase, by the wall clock")
        for phase in phases
    }


class PhaseLog:
    """The metrics of `phase_metrics`, for each of a trial's runs."""

    def __init__(self, tree_devices: TreeDevices) -> None:
        self._tree_devices = tree_devices
        self._runs: list[tuple[float, dict[str, float]]] = []

    def run(self, work: Callable[[], object]) -> None:
        phase_ms, group = self._tree_devices.phase_ms, self._tree_devices.device_group
        phase_ms.clear()
        group.clock.restart()
        work()
        phases = {f"{phase}_time": taken for phase, taken in phase_ms.items()}
        split = device_counts.split_metrics(group, group.clock.read())
        self._runs.append((sum(phases.values()), phases | split))

    def median(self) -> dict[str, float]:
        """Those of the median run, so that they add up to the trial's time."""
        return sorted(self._runs, key=lambda run: run[0])[(len(self._runs) - 1) // 2][1]
