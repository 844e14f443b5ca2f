"""Refusing a job before it takes more main memory than there is."""

from pathlib import Path

import psutil

from labkit.errors import LaunchError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def free_bytes() -> int:
    """What is available, or a container's limit if that is less."""
    free = psutil.virtual_memory().available
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    return free if limit == "max" else min(free, int(limit))


def check_memory(job: str, needed_bytes: int, advice: str, free: int | None = None) -> None:
    free = free_bytes() if free is None else free
    if needed_bytes > free:
        raise LaunchError(
            f"{job} needs {needed_bytes / 2**30:,.1f} GiB of memory, and "
            f"{free / 2**30:,.1f} GiB is free. {advice}"
        )
