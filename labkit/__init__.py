"""A performance lab for GPU code: move a slider, and a real kernel is run, checked and measured."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from labkit.api.explaining import compare, explain
    from labkit.api.kernels import kernel
    from labkit.api.loading import export, load
    from labkit.api.panels import panel, recorded
    from labkit.api.reporting import report
    from labkit.api.sweeping import sweep
    from labkit.api.tuning import best, tune
    from labkit.errors import LabError

__all__ = [
    "LabError",
    "best",
    "compare",
    "explain",
    "export",
    "kernel",
    "load",
    "panel",
    "recorded",
    "report",
    "sweep",
    "tune",
]

# Each is imported on first use, so that `import labkit` is quick and needs no device.
_HOMES = {
    "LabError": "errors",
    "best": "api.tuning",
    "compare": "api.explaining",
    "explain": "api.explaining",
    "export": "api.loading",
    "kernel": "api.kernels",
    "load": "api.loading",
    "panel": "api.panels",
    "recorded": "api.panels",
    "report": "api.reporting",
    "sweep": "api.sweeping",
    "tune": "api.tuning",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'labkit' has no attribute {name!r}")
    return getattr(importlib.import_module(f"labkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
