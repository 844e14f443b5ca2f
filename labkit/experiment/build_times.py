"""Which of a sweep's last builds to start first, so that no slow one is left to run alone."""

from collections.abc import Sequence

import numpy as np

from labkit.experiment.parameter import Config

_LEAST_KNOWN, _MOST_KNOWN = 12, 300
_RIDGE = 0.1
_MARGIN = 2  # an estimate may be this many times too low


class BuildTimes:
    """It takes the time to go as a power of each numeric parameter, as unrolling makes it."""

    def __init__(self) -> None:
        self._known: list[tuple[Config, float]] = []

    def note(self, config: Config, taken_ms: float) -> None:
        self._known = [*self._known[-_MOST_KNOWN:], (config, taken_ms)]

    def most_urgent(self, waiting: Sequence[Config], builders: int) -> int:
        """The first, unless a later one would outlast all the rest if it waited its turn."""
        if len(self._known) < _LEAST_KNOWN:
            return 0
        configs, taken_ms = zip(*self._known, strict=True)
        known = _features(configs)
        normal = known.T @ known + _RIDGE * np.eye(known.shape[1])
        estimates = np.exp(_features(waiting) @ np.linalg.solve(normal, known.T @ np.log(taken_ms)))
        slowest = int(estimates.argmax())
        return slowest if _MARGIN * estimates[slowest] > estimates.sum() / builders else 0


def _features(configs: Sequence[Config]) -> np.ndarray:
    rows = [[0 if isinstance(v, str) else v for v in config.values()] for config in configs]
    return np.column_stack([np.ones(len(rows)), np.arcsinh(np.array(rows, float))])
