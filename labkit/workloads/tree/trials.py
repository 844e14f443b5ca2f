"""What the experiments on the tree and on SPH share."""

from collections.abc import Callable, Iterable, Mapping

from labkit.devices import DeviceInfo
from labkit.experiment import Metric, Parameter
from labkit.workloads import device_counts
from labkit.workloads.tree.gravity import default_tuning
from labkit.workloads.tree.tree_devices import TreeDevices

TREE_FILES = ("tree_walk.cl", "tree_walk_warp.cl", "tree_build.cl", "tree_sort.cl")


def count_parameter(least: int, most: int, usual: int, what: str) -> Parameter:
    """`most` and `usual` are powers of two. The slider stops well short of the most."""
    stops = tuple(2**power for power in range(10, usual + 4))
    return Parameter("n", range(least, 2**most + 1), (2**usual,), what, stops, setup=True)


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
        tree_devices = self._tree_devices
        tree_devices.phase_ms.clear()
        tree_devices.device_group.clock.restart()
        work()
        phases = {f"{phase}_time": taken for phase, taken in tree_devices.phase_ms.items()}
        split = device_counts.split_metrics(
            tree_devices.device_group, tree_devices.device_group.clock.read()
        )
        self._runs.append((sum(phases.values()), phases | split))

    def median(self) -> dict[str, float]:
        """Those of the median run, so that they add up to the trial's time."""
        return sorted(self._runs, key=lambda run: run[0])[(len(self._runs) - 1) // 2][1]
