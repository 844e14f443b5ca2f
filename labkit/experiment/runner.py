"""What a runner is, and the one that answers from stored results."""

from dataclasses import replace
from functools import cached_property
from typing import Protocol

import pandas as pd

from labkit.experiment.header import Header
from labkit.experiment.parameter import Config, Selection
from labkit.experiment.results import Key, Results
from labkit.experiment.trial import Trial


class Interrupted(Exception):
    """Another thread stopped this trial. It has no outcome."""


class Runner(Protocol):
    """What turns configurations into trials. Sweeps, the tuner and the panel use nothing else."""

    @property
    def header(self) -> Header: ...

    def configurations(self, selection: Selection | None = None) -> pd.DataFrame:
        """The valid ones, with a column for each parameter."""

    def measure(self, config: Config, *, timeline: bool = False) -> Trial: ...

    def close(self) -> None: ...


class Replay:
    """Answers from results. Where a configuration was measured more than once, the first counts."""

    def __init__(self, results: Results) -> None:
        self.results = results
        origin = results.header.origin
        self.header = replace(results.header, origin="recorded" if origin == "measured" else origin)

    @cached_property
    def _positions(self) -> dict[Key, int]:
        frame = self.results.frame[list(self.header.parameters)].drop_duplicates()
        return dict(zip(frame.itertuples(index=False, name=None), frame.index, strict=True))

    def configurations(self, selection: Selection | None = None) -> pd.DataFrame:
        frame = self.results.select(selection or {}).frame
        return frame[list(self.header.parameters)].drop_duplicates(ignore_index=True)

    def measure(self, config: Config, *, timeline: bool = False) -> Trial:
        position = self._positions.get(self.results.key(config))
        if position is None:
            return Trial(
                config, "invalid", message="it was not recorded", origin=self.header.origin
            )
        return replace(self.results.trial(position), origin=self.header.origin)

    def close(self) -> None:
        pass
