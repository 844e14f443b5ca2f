"""What keeps programs and files of earlier releases working: one table of what has changed."""

import importlib
import sys
from types import CodeType, ModuleType
from typing import Any, TypeVar

T = TypeVar("T")

MOVED_MODULES = {
    "labkit.bench.launch_model": "labkit.workloads.sincos.launch_model",
    "labkit.ui.lu": "labkit.workloads.lu.figures",
    "labkit.ui.nbody": "labkit.workloads.nbody.figures",
    "labkit.ui.overview": "labkit.workloads.overview",
    "labkit.ui.precision": "labkit.workloads.precision.figures",
    "labkit.ui.sph": "labkit.workloads.sph.figures",
    "labkit.ui.tree": "labkit.workloads.tree.figures",
    "labkit.ui.tsunami": "labkit.workloads.tsunami.figures",
    "labkit.workloads.custom": "labkit.custom",
    "labkit.workloads.custom.kernel": "labkit.custom.kernel",
}
# By the name of the module or class that holds them.
RENAMED = {
    "labkit.experiment": {"Logbook": "TrialStore"},
    "labkit.parallel": {"Team": "DeviceGroup", "open_team": "open_device_group"},
    "Run": {"team": "device_group"},
}
# The hashes in f97d3e0's results left out the prelude. This is the digest of the one that it had.
FIRST_PRELUDE = "53a39086b5b37387"
# A stored kernel hash, and the hash of the same kernel in other words. A real change to the kernel
# gives a hash that is in neither column, and so ends the match.
SAME_KERNELS = {
    # They name their ceiling division.
    "63cfaf938a4f4a17": "2690619ca88873a1",  # the lesson's transpose
    "a8d0c8fe4d8f9476": "1c44abc1e29b1b7c",  # the lesson's stencil
    # It tests whether a particle is due after predicting it, and not before.
    "50e7d47c86b85c0b": "876e8ac5ecdd8379",  # nbody-run
}


def keep_old_names(owner: T) -> T:
    """Give a module or a class the names that RENAMED lists for it."""
    held: Any = owner
    for old, new in RENAMED[held.__name__].items():
        if isinstance(owner, ModuleType):
            setattr(owner, old, getattr(owner, new))
            held.__all__.append(old)
        else:
            setattr(owner, old, property(lambda self, new=new: getattr(self, new)))  # type: ignore[misc]
    return owner


class _MovedModules:
    """An importer that answers an old path with the module itself, so that both are one object."""

    def find_spec(self, name: str, *_: object) -> Any:
        if name not in MOVED_MODULES:
            return None
        from importlib.machinery import ModuleSpec

        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(MOVED_MODULES[module.__name__])

    def get_code(self, name: str) -> CodeType:
        """For `python -m`."""
        module: Any = importlib.import_module(MOVED_MODULES[name])
        code: CodeType = module.__loader__.get_code(module.__name__)
        return code


def keep_old_paths() -> None:
    sys.meta_path.insert(0, _MovedModules())
