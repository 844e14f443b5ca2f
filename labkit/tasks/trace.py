"""When and where each task ran."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from labkit.tasks.graph import Graph

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Trace:
    """One run of a graph. Times are in seconds since the runtime was handed the graph."""

    graph: Graph
    runtime: str
    workers: int
    seconds: float
    start: np.ndarray
    end: np.ndarray
    worker: np.ndarray

    @property
    def busy_share(self) -> float:
        """The share of the workers' time spent inside tasks. The rest is overhead and waiting."""
        return float((self.end - self.start).sum() / (self.workers * self.seconds))

    def task_seconds(self, kinds: Sequence[str]) -> np.ndarray:
        """How long each task of these kinds took."""
        wanted = np.array([kind in kinds for kind in self.graph.kinds])
        seconds: np.ndarray = (self.end - self.start)[wanted[self.graph.task_kinds]]
        return seconds

    def intervals(self, most: int) -> "pd.DataFrame":
        """What to draw: `worker`, `kind`, `start_s` and `end_s`, a row for each task if few enough.

        Otherwise time is cut into slices, and a worker's tasks of one kind in a slice become one
        interval as long as they are together. Merging them outright would hide the idle time.
        """
        import pandas as pd

        frame = self.frame.drop(columns="calls").sort_values("start_s")
        if len(frame) <= most:
            return frame
        edges = np.linspace(0, self.seconds, max(most // (2 * self.workers), 1) + 1)
        filled, pieces = np.tile(edges[:-1], (self.workers, 1)), []
        for (worker, kind), own in frame.groupby(["worker", "kind"], observed=True):
            times = own[["start_s", "end_s"]].to_numpy()
            lengths = times[:, 1] - times[:, 0]
            worked = np.column_stack([lengths.cumsum() - lengths, lengths.cumsum()])
            busy = np.diff(np.interp(edges, times.ravel(), worked.ravel()))
            span = {"start_s": filled[worker].copy(), "end_s": filled[worker] + busy}
            pieces.append(pd.DataFrame({"worker": worker, "kind": kind, **span})[busy > 1e-9])
            filled[worker] += busy
        return pd.concat(pieces)

    @property
    def frame(self) -> "pd.DataFrame":
        """A row for each task, in the order submitted."""
        import pandas as pd

        return pd.DataFrame(
            {
                "kind": pd.Categorical.from_codes(self.graph.task_kinds, self.graph.kinds),
                "calls": np.diff(self.graph.first_call),
                "worker": self.worker,
                "start_s": self.start,
                "end_s": self.end,
            }
        )
