"""How much main memory this process may take, in a container or a batch job too."""

from collections.abc import Iterator
from pathlib import Path

import psutil

_GROUPS, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# By the controllers that /proc lists, which are none in version 2: the files of the limit and of
# what is in use, and the line of memory.stat that counts cached files which could be dropped.
_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}
_NO_LIMIT = 2**62  # version 1 writes almost 2⁶³ where version 2 writes "max"


def total_bytes() -> int:
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _limits())])


def free_bytes() -> int:
    rooms = (max(limit - used, 0) for limit, used in _limits())
    return min([psutil.virtual_memory().available, *rooms])


def _limits() -> Iterator[tuple[int, int]]:
    """The limit and the use of this process's control group, and of each one above it."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers not in _FILES:
            continue
        (limit, used, cached), own = _FILES[controllers], Path(name.lstrip("/"))
        for group in (_GROUPS / controllers / each for each in (own, *own.parents)):
            most = (group / limit).read_text().strip() if (group / limit).exists() else "max"
            if most != "max" and int(most) < _NO_LIMIT:
                counts = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                yield int(most), int((group / used).read_text()) - int(counts.get(cached, 0))
