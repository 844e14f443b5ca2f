"""An explanation as pictures."""

import textwrap

from labkit.analysis.explanation import Explanation
from labkit.ui.figure import COLOURS, Figure, new_figure, origin_of, text

__all__ = ["factors_figure"]

_MOST_FACTORS = 12
_KINDS = {
    "parameter": "a parameter, alone",
    "derived": "a derived quantity, alone",
    "interaction": "an interaction, beyond its parts",
}


def factors_figure(explanation: Explanation) -> Figure:
    """A bar for each factor's share of the variance."""
    factors = explanation.factors[:_MOST_FACTORS]
    note = "Factors overlap, so shares need not sum to 100%" if factors else "There is no pattern"
    figure = new_figure(
        f"What accounts for {explanation.objective.name}",
        f"{origin_of(explanation.header)}. {note}",
        x="share of the variance on held-out rows (%)",
    )
    for colour, (kind, words) in zip(COLOURS, _KINDS.items(), strict=False):
        if places := [place for place, factor in enumerate(factors) if factor.kind == kind]:
            shares = [100 * factors[place].share for place in places]
            figure.add_bar(
                x=shares, y=places, name=words, orientation="h", width=0.7, marker_color=colour
            )
    figure.update_xaxes(range=[0, 100])
    figure.update_yaxes(
        tickvals=list(range(len(factors))),
        ticktext=[text(textwrap.shorten(factor.name, 60)) for factor in factors],
        autorange="reversed",
        showgrid=False,
    )
    return figure.update_layout(barmode="overlay", showlegend=True, height=160 + 26 * len(factors))
