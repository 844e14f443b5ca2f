"""Refusing a job before it takes more main memory than there is."""

from labkit.devices.memory import free_bytes
from labkit.errors import LaunchError


def check_memory(job: str, needed_bytes: int, advice: str, free: int | None = None) -> None:
    free = free_bytes() if free is None else free
    if needed_bytes > free:
        raise LaunchError(
            f"{job} needs {needed_bytes / 2**30:,.1f} GiB of memory, and "
            f"{free / 2**30:,.1f} GiB is free. {advice}"
        )
