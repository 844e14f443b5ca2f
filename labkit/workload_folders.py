"""Where the workloads are: labkit's own folders, and packages that name the entry point."""

import warnings
from dataclasses import dataclass
from functools import cache
from importlib import metadata, util
from pathlib import Path

ENTRY_POINTS = "labkit.workloads"


@dataclass(frozen=True)
class Workload:
    name: str
    package: str
    folder: Path


@cache
def workloads() -> tuple[Workload, ...]:
    """labkit's own come first. None of them is imported."""
    folders = sorted(path.parent for path in Path(__file__).parent.glob("workloads/*/__init__.py"))
    found = {f.name: Workload(f.name, f"labkit.workloads.{f.name}", f) for f in folders}
    for entry in metadata.entry_points(group=ENTRY_POINTS):
        try:
            spec = util.find_spec(entry.module)
        except ImportError:
            spec = None
        if spec and spec.submodule_search_locations and entry.name not in found:
            folder = Path(next(iter(spec.submodule_search_locations)))
            found[entry.name] = Workload(entry.name, entry.module, folder)
        else:
            why = "the name is taken" if entry.name in found else f"{entry.module} is no package"
            warnings.warn(f"the workload {entry.name} is left out: {why}.", stacklevel=1)
    return tuple(found.values())
