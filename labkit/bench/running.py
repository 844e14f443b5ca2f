"""Finding benchmarks by name, and running them."""

from collections.abc import Iterator, Sequence

from labkit.bench import tuner
from labkit.bench.outcome import Benchmark, Outcome
from labkit.errors import unknown
from labkit.experiment.registry import parts


def benchmarks() -> dict[str, Benchmark]:
    modules = *parts("benchmark"), tuner
    return {name: run for module in modules for name, run in module.BENCHMARKS.items()}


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
