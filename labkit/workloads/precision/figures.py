"""What each correct digit costs."""

from labkit.errors import LabError
from labkit.experiment import Results
from labkit.ui.figure import FAINT, Figure, new_figure, origin_of, text

__all__ = ["throughput_against_digits"]

_SYMBOLS = ("circle", "square", "diamond", "triangle-up")


def throughput_against_digits(results: Results) -> Figure:
    """A line for each operation, through its fastest trial in each precision."""
    if not {"digits", "gflops"} <= set(results.metrics):
        raise LabError("this figure needs good trials of the precision experiment.")
    fastest = (
        results.frame.dropna(subset="gflops")
        .sort_values("gflops")
        .drop_duplicates(["operation", "precision"], keep="last")
    )
    figure = new_figure(
        "Throughput against correct digits",
        origin_of(results),
        x="correct digits in the worst result",
        y="10⁹ operations a second",
    )
    for symbol, (operation, rows) in zip(_SYMBOLS, fastest.groupby("operation"), strict=False):
        rows = rows.sort_values("digits")
        figure.add_scatter(
            x=rows["digits"],
            y=rows["gflops"],
            name=text(operation),
            hovertext=[text(name) for name in rows["precision"]],
            mode="lines+markers",
            marker={"symbol": symbol, "size": 9},
        )
    # Double-single and double are close together, so neighbours' names lean apart.
    for place, (name, digits) in enumerate(
        fastest.groupby("precision")["digits"].median().sort_values().items()
    ):
        figure.add_annotation(
            text=text(name),
            x=digits,
            y=1,
            yref="paper",
            xanchor="right" if place % 2 else "left",
            yanchor="bottom",
            showarrow=False,
            font={"color": FAINT},
        )
    figure.update_yaxes(type="log", dtick=1)
    return figure.update_layout(margin_t=100)
