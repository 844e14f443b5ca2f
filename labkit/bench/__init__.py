"""Each workload beside its peer. Every module here may list BENCHMARKS."""

import importlib
import pkgutil
from collections.abc import Iterator, Sequence

from labkit.bench.outcome import Benchmark, Outcome
from labkit.errors import unknown


def benchmarks() -> dict[str, Benchmark]:
    modules = [
        importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__)
    ]
    return {name: run for m in modules for name, run in getattr(m, "BENCHMARKS", {}).items()}


def run_benchmarks(
    names: Sequence[str], device: str | None
) -> Iterator[tuple[str, Outcome | Exception]]:
    """Each benchmark's outcome, or its error. A LabError says why it cannot run here."""
    known = benchmarks()
    for name in names:
        if name not in known:
            raise unknown("benchmark", name, known)
    for name in names or known:
        try:
            outcome: Outcome | Exception = known[name](device)
        except Exception as error:  # one peer's fault must not cost the others' figures
            outcome = error
        yield name, outcome
