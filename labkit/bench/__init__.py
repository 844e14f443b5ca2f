"""Running a benchmark beside its peer, and the lab's own benchmarks."""

from labkit.bench.outcome import Outcome

__all__ = ["Outcome"]
