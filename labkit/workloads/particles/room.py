"""Refusing too many particles before their memory is taken."""

from labkit.errors import LaunchError
from labkit.parallel import DeviceGroup
from labkit.workloads.memory import check_memory

# For each particle, in main memory and on each device. They err low, to refuse no run that fits.
_BYTES = {"hermite": (300, 300), "tree": (200, 200), "sph": (400, 350)}


def check_run_fits(count: int, method: str, group: DeviceGroup) -> None:
    job, info = f"a run of {count:,} particles", group.devices[0].info
    on_host, on_device = (count * each for each in _BYTES[method])
    if info.kind == "cpu":
        on_host += len(group.devices) * on_device
    elif problem := info.memory_problem(on_device):
        raise LaunchError(f"{job} does not fit: {problem}.")
    check_memory(job, on_host, "Use fewer particles.")
