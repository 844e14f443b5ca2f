"""A runner's trials, kept in memory and, if asked, on disk."""

from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labkit.experiment.parameter import Config
from labkit.experiment.results import Key, Results
from labkit.experiment.results_writer import ResultsWriter
from labkit.experiment.runner import Runner
from labkit.experiment.trial import Trial
from labkit.files.paths import user_path


class TrialStore:
    """With `out`, it starts from what that file holds. Closing it leaves the runner open.

    Without `keep`, new trials go to the file alone, and it knows only those that it started from.
    """

    def __init__(
        self, runner: Runner, out: str | PathLike[str] | None = None, *, keep: bool = True
    ) -> None:
        self.runner, self._keep = runner, keep
        self._writer: ResultsWriter | None = None
        if out is not None:
            experiment = getattr(runner, "experiment", None)  # a replay has none
            self._writer = ResultsWriter(user_path(out), runner.header, experiment)
        self.results = self._writer.earlier if self._writer else Results(runner.header)
        self._done = set(self._keys(self.results.frame))

    def __contains__(self, config: Config) -> bool:
        return self.results.key(config) in self._done

    def has(self, configurations: pd.DataFrame) -> NDArray[np.bool_]:
        """For each row, whether it has been measured."""
        if not self._done:
            return np.zeros(len(configurations), bool)
        keys = self._keys(configurations)
        return np.fromiter((key in self._done for key in keys), bool, len(configurations))

    def _keys(self, frame: pd.DataFrame) -> Iterable[Key]:
        keys: Iterable[Key] = frame[list(self.results.header.parameters)].itertuples(False, None)
        return keys

    def measure(
        self, config: Config, strategy: str, seed: int | None = None, *, timeline: bool = False
    ) -> Trial:
        """Measure, even what was measured before. The trial is on disk when this returns."""
        trial = replace(
            self.runner.measure(config, timeline=timeline), strategy=strategy, seed=seed
        )
        if self._writer:
            self._writer.append(trial)
        if self._keep:
            self.results.append(trial)
            self._done.add(self.results.key(config))
        return trial

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
