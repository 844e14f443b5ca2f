"""Where a panel's trials come from."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from labkit.experiment import Config, Experiment, Results, TrialStore, Value
from labkit.ui.view import View

Steps = tuple[int, Iterator[object]]  # how many there will be, and the work itself


class Source(ABC):
    label: str
    results: Results  # what can be shown now
    experiment: Experiment | None  # only if it is the very code that was measured
    live = False
    caveat = ""

    @abstractmethod
    def first_view(self, earlier: View | None, axes: list[str]) -> View:
        """As close as may be to the view of an earlier source, and with the axes asked for."""

    @abstractmethod
    def stops(self, view: View) -> Mapping[str, list[Value]]:
        """What each slider offers."""

    @abstractmethod
    def moved(self, config: Config, changes: Config, follow: bool) -> dict[str, Any]:
        """Where the sliders come to rest when some are moved."""

    @abstractmethod
    def outline(self, view: View) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Configurations that span the view's scope, and those that could be in its picture."""

    @abstractmethod
    def sweep(self, view: View) -> Steps:
        """Fills in the picture."""

    @abstractmethod
    def tunable(self, view: View) -> tuple[TrialStore, pd.DataFrame]:
        """What a search writes to, and the configurations that it chooses from."""

    @abstractmethod
    def visit(self, config: Config) -> None:
        """Make sure that there is a trial of this configuration, if there can be."""

    def violation(self, config: Config) -> str | None:
        return None

    def refresh(self) -> bool:
        """Whether trials have arrived from elsewhere."""
        return False

    def rest(self) -> None:  # noqa: B027
        """End the trial in progress, and let go of the device until it is next needed."""

    def close(self) -> None:
        self.rest()
