"""A performance lab for GPU code: move a slider, and a real kernel is run, checked and measured."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from labkit.api.sweeping import sweep
    from labkit.errors import LabError

__all__ = ["LabError", "sweep"]

# Each is imported on first use, so that `import labkit` is quick and needs no device.
_HOMES = {
    "LabError": "errors",
    "compare": "api.explaining",
    "explain": "api.explaining",
    "kernel": "api.kernels",
    "load": "api.loading",
    "panel": "api.panels",
    "recorded": "api.panels",
    "sweep": "api.sweeping",
    "tune": "api.tuning",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'labkit' has no attribute {name!r}")
    return getattr(importlib.import_module(f"labkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
