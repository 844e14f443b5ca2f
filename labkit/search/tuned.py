"""What a tuning run hands back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from labkit.experiment import Results
from labkit.experiment.parameter import spelled
from labkit.search.objective import Objective
from labkit.search.standings import leaders, standings

_TIES_SHOWN = 4


@dataclass(frozen=True, repr=False)
class Tuned:
    """`best` and `value` are None where no configuration succeeded."""

    best: dict[str, Any] | None
    value: float | None
    ties: list[dict[str, Any]]  # other configurations within noise of the best, better first
    evaluations: int  # distinct configurations, failed ones too
    results: Results  # every trial, in the order measured
    objective: Objective
    strategy: str = ""
    seed: int | None = None
    choosing_ms: float = 0  # the strategy's mean time to choose one configuration
    launch: str | None = None  # the line that launches the best, where the experiment gives one

    @property
    def path(self) -> pd.DataFrame:
        """A row for each evaluation: its first trial, its number, and the best value so far."""
        frame = self.results.frame.drop_duplicates(list(self.results.header.parameters))
        sign = self.objective.sign
        so_far = sign * np.fmin.accumulate(sign * self.objective.values(frame))
        return frame.assign(evaluation=np.arange(1, len(frame) + 1), best_so_far=so_far)

    def __repr__(self) -> str:
        header, frame, objective = self.results.header, self.results.frame, self.objective
        failed = frame[frame["status"] != "ok"]
        tried = f"{self.evaluations:,} evaluation{'s' * (self.evaluations != 1)}"
        if self.best is None or self.value is None:
            why = "".join(
                f"\n  {row.status}, for example: {row.message}"
                for row in failed.drop_duplicates("status")[["status", "message"]].itertuples()
            )
            return f"No configuration succeeded in {tried}, {header.provenance}.{why}"
        varied = [name for name in header.parameters if frame[name].nunique() > 1]
        lines = [
            f"Best {objective.name}: {objective.stated(self.value)}, {header.provenance}.",
            f"  {spelled(self.best)}",
            *([f"  {self.launch}"] if self.launch else []),
            f"{tried} by {self.strategy}; {len(failed):,} failed." if self.strategy else "",
        ]
        if "checked" in frame and not frame["checked"].dropna().all():
            lines.append("Unchecked: the output was not compared with a reference.")
        if self.ties:
            lines.append(f"{len(self.ties):,} more within noise of it:")
            lines += [
                f"  {spelled({n: tie[n] for n in varied})}" for tie in self.ties[:_TIES_SHOWN]
            ]
            lines += ["  …"] * (len(self.ties) > _TIES_SHOWN)
        return "\n".join(filter(None, lines))


def judge(
    results: Results,
    objective: Objective,
    strategy: str = "",
    seed: int | None = None,
    choosing_ms: float = 0,
) -> Tuned:
    """The winner among any results."""
    firsts, scores = standings(results, objective)
    rows = leaders(scores, objective)
    best, *ties = firsts[list(results.header.parameters)].iloc[rows].to_dict("records") or [None]
    value = float(scores["value"].iloc[rows[0]]) if rows else None
    return Tuned(best, value, ties, len(firsts), results, objective, strategy, seed, choosing_ms)
