"""What got better or worse between two sets of results, beyond their noise."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from labkit.errors import LabError
from labkit.experiment import Results
from labkit.experiment.importers.names import MILLISECONDS
from labkit.experiment.parameter import spelled
from labkit.search.objective import Objective, choose_objective
from labkit.search.standings import standings

VERDICTS = ("better", "worse", "same", "fixed", "broken", "failed")
TOLERANCE = 0.02
_FALSE_ALARMS = 0.05  # the chance that noise alone flags anything in a whole comparison
_LEAST_FOR_SCATTER = 8
_MAD_PER_SIGMA = 0.6745
_THIRD_PER_SIGMA = 0.8615  # the width of a normal distribution's middle third
_SIGMAS_IN_NOISE = 1.96
_SHOWN = 3


@dataclass(frozen=True, repr=False)
class Comparison:
    """`frame` has the shared configurations, the worst change first.

    Beside the parameters it has `before`, `after`, `change` and `noise` (both as shares of
    `before`), and `verdict`. A parameter with one of those names gets an underscore after it.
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
        lines = [
            f"{objective.name} of {len(frame):,} shared configurations, {origins}: "
            f"{counts['better']:,} {up}, {counts['worse']:,} {down}, "
            f"{counts['same']:,} the same within noise."
        ]
        if frame["change"].notna().any():
            lines.append(f"The median change is {frame['change'].median():+.1%}.")
        varied = [name for name in self.parameters if frame[name].nunique() > 1]
        for verdict, word, ordered in (("worse", down, frame), ("better", up, frame[::-1])):
            for row in ordered[ordered["verdict"] == verdict][:_SHOWN].to_dict("records"):
                before, after = (objective.stated(row[when]) for when in ("before", "after"))
                where = spelled({name: row[name] for name in varied})
                lines.append(f"  {word}: {where}: {before} to {after} ({row['change']:+.1%})")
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
    was, was_noise = old_scores[["value", "noise"]].to_numpy()[shared].T
    scale = _unit_scale(later, objective)
    now, now_noise = scale * new_scores[["value", "noise"]].to_numpy()[places[shared]].T
    with np.errstate(divide="ignore", invalid="ignore"):
        change = np.where(now == was, 0, (now - was) / np.abs(was))
        # Against their mean, chance moves the pair as far one way as the other.
        mean = (np.abs(was) + np.abs(now)) / 2
        largest = _noise((now - was) / mean, was_noise / mean, now_noise / mean)
        noise = np.fmax(largest * mean / np.abs(was), tolerance)
    cost = objective.sign * change
    lost = np.isnan(was), np.isnan(now)
    verdict = np.select(
        [lost[0] & lost[1], lost[0], lost[1], cost > noise, cost < -noise],
        ["failed", "fixed", "broken", "worse", "better"],
        "same",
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


def _unit_scale(given: Objective, wanted: Objective) -> float:
    if given.unit in MILLISECONDS and wanted.unit in MILLISECONDS:
        return MILLISECONDS[given.unit] / MILLISECONDS[wanted.unit]
    if given.unit and wanted.unit and given.unit != wanted.unit:
        raise LabError(
            f"{wanted.name} is in {wanted.unit} in one, and in {given.unit} in the other."
        )
    return 1


def _noise(
    change: NDArray[np.float64], before: NDArray[np.float64], after: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The largest change that noise would give, for each configuration."""
    paired = change[np.isfinite(change)]
    # A side that states no noise is taken to be as noisy as the other.
    sigma = np.hypot(np.where(before >= 0, before, after), np.where(after >= 0, after, before))
    sigma /= _SIGMAS_IN_NOISE
    if np.isfinite(sigma).any():
        # A spread from a few repeats is often far too small by luck.
        sigma = np.fmax(sigma, np.median(sigma[np.isfinite(sigma)]))
    elif len(paired) >= _LEAST_FOR_SCATTER:
        sigma[:] = _scatter(paired)
    else:
        sigma[:] = 0
    limit: NDArray[np.float64] = sigma * special.ndtri(1 - _FALSE_ALARMS / 2 / max(len(paired), 1))
    return limit


def _scatter(changes: NDArray[np.float64]) -> float:
    """The noise that the changes themselves show, even where half of them are real."""
    ordered, third = np.sort(changes), len(changes) // 3 + 1
    typical = np.median(np.abs(ordered - np.median(ordered))) / _MAD_PER_SIGMA
    tightest = (ordered[third:] - ordered[:-third]).min() / _THIRD_PER_SIGMA
    return float(min(typical, 2 * tightest))
