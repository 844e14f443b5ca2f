"""What got better or worse between two sets of results, beyond their noise."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from labkit.analysis.significance import changes_shown
from labkit.errors import LabError
from labkit.experiment import Results
from labkit.experiment.parameter import spelled
from labkit.search.objective import Objective, choose_objective
from labkit.search.standings import standings

VERDICTS = ("better", "worse", "same", "uncertain", "fixed", "broken", "failed")
TOLERANCE = 0.02
_SHOWN = 3


@dataclass(frozen=True, repr=False)
class Comparison:
    """`frame` has the shared configurations, the worst change first.

    Beside the parameters it has `before`, `after`, `change` and `noise` (both as shares of
    `before`), and `verdict`. A parameter with one of those names gets an underscore after it. The
    verdict is `uncertain` where the figures differ, but too few runs tell that from an outlier.
    """

    frame: pd.DataFrame
    objective: Objective
    only_before: int
    only_after: int
    provenances: tuple[str, str]

    @property
    def parameters(self) -> list[str]:
        return list(self.frame.columns[: self.frame.columns.get_loc("before")])

    @property
    def counts(self) -> dict[str, int]:
        return {verdict: int((self.frame["verdict"] == verdict).sum()) for verdict in VERDICTS}

    def __repr__(self) -> str:
        counts, frame, objective = self.counts, self.frame, self.objective
        up, down = ("faster", "slower") if objective.name == "time" else ("better", "worse")
        origins = " and then ".join(dict.fromkeys(self.provenances))
        doubt = f", {counts['uncertain']:,} uncertain" * bool(counts["uncertain"])
        lines = [
            f"{objective.name} of {len(frame):,} shared configurations, {origins}: "
            f"{counts['better']:,} {up}, {counts['worse']:,} {down}, "
            f"{counts['same']:,} the same within noise{doubt}."
        ]
        if frame["change"].notna().any():
            lines.append(f"The median change is {frame['change'].median():+.1%}.")
        varied = [name for name in self.parameters if frame[name].nunique() > 1]
        largest = frame.sort_values("change", key=np.abs, ascending=False, kind="stable")
        for verdict, word in (("worse", down), ("better", up), ("uncertain", "uncertain")):
            for row in largest[largest["verdict"] == verdict][:_SHOWN].to_dict("records"):
                before, after = (objective.stated(row[when]) for when in ("before", "after"))
                where = spelled({name: row[name] for name in varied})
                lines.append(f"  {word}: {where}: {before} to {after} ({row['change']:+.1%})")
        if doubt:
            lines.append(
                "The data cannot tell whether the uncertain ones changed: a few runs may be "
                "outliers. Measure each more often, on both sides."
            )
        if counts["broken"] or counts["fixed"]:
            lines.append(f"{counts['broken']:,} now fail, and {counts['fixed']:,} no longer do.")
        if self.only_before or self.only_after:
            lines.append(
                f"{self.only_before:,} are only in the first, "
                f"and {self.only_after:,} only in the second."
            )
        return "\n".join(lines)


def compare_results(
    before: Results, after: Results, objective: Objective, tolerance: float
) -> Comparison:
    """No change smaller than `tolerance`, a share of the earlier value, counts."""
    if not 0 <= tolerance < np.inf:
        raise LabError(f"the tolerance is a share from 0 up, such as 0.02, not {tolerance}.")
    keys = _keys(before, after)
    later = choose_objective(after.header, objective.name, objective.direction, after.metrics)
    (old, old_scores), (new, new_scores) = standings(before, objective), standings(after, later)
    places = pd.MultiIndex.from_frame(new[keys]).get_indexer(pd.MultiIndex.from_frame(old[keys]))
    shared = places >= 0
    if not shared.any():
        raise LabError("the two have no configuration in common, so there is nothing to compare.")
    old_scores = old_scores[shared].reset_index(drop=True)
    new_scores = new_scores.iloc[places[shared]].reset_index(drop=True)
    new_scores[["value", "error"]] *= later.scale_to(objective)
    was, now = old_scores["value"].to_numpy(), new_scores["value"].to_numpy()
    with np.errstate(divide="ignore", invalid="ignore"):
        change = np.where(now == was, 0, (now - was) / np.abs(was))
        largest, trusted = changes_shown(old_scores, new_scores, objective, tolerance)
        noise = np.fmax(largest / np.abs(was), tolerance)
    cost = objective.sign * change
    lost, moved = (np.isnan(was), np.isnan(now)), (np.abs(change) > noise) | np.isinf(change)
    verdict = np.select(
        [lost[0] & lost[1], lost[0], lost[1], ~moved, ~trusted, cost > 0],
        ["failed", "fixed", "broken", "same", "uncertain", "worse"],
        "better",
    )
    columns = {"before": was, "after": now, "change": change, "noise": noise, "verdict": verdict}
    frame = old.loc[shared, keys].rename(columns={name: f"{name}_" for name in columns})
    frame = frame.assign(**columns).iloc[np.argsort(-cost, kind="stable")].reset_index(drop=True)
    provenances = before.header.provenance, after.header.provenance
    return Comparison(frame, objective, len(old) - len(frame), len(new) - len(frame), provenances)


def _keys(before: Results, after: Results) -> list[str]:
    """The parameters that pair the trials. One that only one side has must not vary there."""
    keys = [name for name in before.header.parameters if name in after.header.parameters]
    for results, which in ((before, "first"), (after, "second")):
        for name in results.header.parameters:
            if name not in keys and results.frame[name].nunique() > 1:
                raise LabError(f"only the {which} varies {name}. Select one value of it.")
    # A run through CUDA and one through OpenCL are a fair pair.
    if "backend" in keys and all(r.frame["backend"].nunique() == 1 for r in (before, after)):
        keys.remove("backend")
    if not keys:
        raise LabError("the two have no parameter in common, so there is nothing to compare.")
    return keys
