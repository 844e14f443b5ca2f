"""What the experiments on particles share: their sizes, and being split over devices."""

from collections.abc import Iterable

from labkit.devices import DeviceInfo
from labkit.experiment import Config, Experiment, Parameter, Space
from labkit.workloads import device_counts


def count_parameter(
    most: int, swept: Iterable[int], stops: range, least: int = 2, model: str = "Plummer sphere"
) -> Parameter:
    """All but `least` are exponents of two. The slider's `stops` end well short of the most."""
    usual, marks = (tuple(2**power for power in powers) for powers in (swept, stops))
    allowed = range(least, 2**most + 1)
    return Parameter("n", allowed, usual, f"particles in the {model}", marks, setup=True)


class SplitExperiment(Experiment):
    """One whose trials may be split over devices or MPI ranks."""

    def ranks(self, config: Config) -> int:
        return device_counts.ranks_for(config)

    def _space(self, device: DeviceInfo, count: Parameter, *others: Parameter) -> Space:
        parameters = [count, *device_counts.device_parameters(device), *others]
        return Space(parameters, [device_counts.ONE_PROCESS_NEEDS_OPENCL])
