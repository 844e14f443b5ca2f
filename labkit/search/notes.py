"""What should be known about a winner before it is trusted, in sentences."""

from collections.abc import Sequence

import pandas as pd

from labkit.experiment import Results
from labkit.experiment.parameter import spelled
from labkit.experiment.trial_store import VETTING
from labkit.search.sizes import size_ranks
from labkit.search.standings import remarks

SHOWN = 4  # of any list


def unchecked(results: Results) -> list[str]:
    """The note for results that were compared with nothing. Another tool's log does not say."""
    if remarks(results, "checked").dropna().all():
        return []
    return ["Unchecked: the output was not compared with a reference."]


def notes_on(
    results: Results,
    configs: pd.DataFrame,
    winners: pd.DataFrame,
    sizes: Sequence[str],
    why_unvetted: str = "",
) -> list[str]:
    """The gravest first. `winners` has the score of each size's winner, by its row in `configs`."""
    frame = results.frame
    varied = [name for name in configs if configs[name].nunique() > 1] or list(configs)
    sides = configs[[name for name in sizes if configs[name].nunique() > 1]]
    vetting = frame[frame["strategy"] == VETTING]

    def whose(scores: pd.DataFrame) -> str:
        return f"the winner at {_listed(sides.loc[scores.index])}" if sides.size else "the winner"

    notes = []
    if len(unvetted := winners[winners["vetted"].isna()]) and (why_unvetted or len(vetting)):
        why = why_unvetted or "the results hold no vetting of it"
        notes.append(f"NOT VETTED: {whose(unvetted)} may have a race or a stray read, since {why}.")
    notes += unchecked(results)
    if len(spoilt := winners[winners["spoilt"].notna()]):
        reason = spoilt["spoilt"].iloc[-1].rstrip(".")
        notes.append(f"Every timing of {whose(spoilt)} was spoilt ({reason}). Measure it again.")
    ranks = pd.Series(size_ranks(configs, sizes)).drop_duplicates().sort_values()
    if len(winners) and len(lost := ranks[~ranks.isin(winners["size"])]):
        notes.append(f"Nothing succeeded at {_listed(sides.loc[lost.index])}.")
    struck = vetting[vetting["status"] != "ok"].drop_duplicates(list(configs))
    # Fifty configurations with one race between them make one note.
    for message, alike in struck.groupby("message", sort=False):
        notes.append(f"Vetting struck out {_listed(alike[varied])}: {message}")
    return notes


def _listed(configs: pd.DataFrame) -> str:
    more = f" and {len(configs) - SHOWN:,} more" * (len(configs) > SHOWN)
    return "; ".join(map(spelled, configs[:SHOWN].to_dict("records"))) + more
