"""The look that every figure shares, and how a figure is shown in a notebook."""

import html
from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go
from plotly.colors import get_colorscale
from plotly.subplots import make_subplots

from labkit.experiment import Header, Results

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000", "#f0e442")
SCALE = "Viridis"
INK, FAINT, FAILED = "#24292f", "#6a737d", "#d55e00"
CONFIG = {"displaylogo": False, "showSendToCloud": False, "responsive": True}
FIGURE_MIME = "application/vnd.labkit.figure+json"  # a panel's heatmaps, which no page shows

_AXIS = {"gridcolor": "#e6e8eb", "linecolor": "#b0b6bd", "zeroline": False, "automargin": True}
# Its own white ground keeps a figure legible in a dark theme too.
TEMPLATE = {
    "layout": {
        "colorway": COLOURS,
        "colorscale": {"sequential": get_colorscale(SCALE)},
        "font": {"color": INK, "size": 12},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "title": {"x": 0.01, "xanchor": "left", "font": {"size": 15}},
        "xaxis": _AXIS,
        "yaxis": _AXIS,
    }
}


class Figure(go.Figure):
    """A Plotly figure that a notebook shows without Plotly's button for its cloud."""

    def _ipython_display_(self) -> None:
        self.show(config=CONFIG)


def new_figure(
    title: str, subtitle: str, *, x: str = "", y: str = "", columns: int | Sequence[str] = 1
) -> Figure:
    """All of the words are taken as plain text. `columns` is a count, or a title for each."""
    figure = Figure(layout={"template": TEMPLATE})
    titles = None if isinstance(columns, int) else [text(each) for each in columns]
    count = columns if isinstance(columns, int) else len(columns)
    if count > 1 or titles:
        make_subplots(
            1, count, subplot_titles=titles, horizontal_spacing=0.3 / count, figure=figure
        )
        figure.update_annotations(font_size=13)
    figure.update_layout(
        title=heading(title, subtitle),
        height=420,
        margin={"l": 60, "r": 20, "t": 100 if titles else 75, "b": 60},
    )
    figure.update_xaxes(title_text=text(x))
    figure.update_layout(yaxis_title_text=text(y))
    return figure


def heading(title: str, subtitle: str) -> dict[str, Any]:
    return {
        "text": text(title),
        "subtitle": {"text": text(subtitle), "font": {"color": FAINT, "size": 12}},
    }


def text(words: object) -> str:
    """Plotly reads tags, TeX between dollars, and %{...} in hover templates. This shows them."""
    return html.escape(str(words), quote=False).replace("$", "&#36;").replace("%{", "&#37;{")


def origin_of(source: Results | Header) -> str:
    """The subtitle of a figure: where its numbers come from."""
    words = (source.header if isinstance(source, Results) else source).provenance
    return words[0].upper() + words[1:]


def labelled(name: str, header: Header) -> str:
    """A metric's name with its unit."""
    unit = header.metrics[name].unit if name in header.metrics else ""
    return f"{name} ({unit})" if unit not in ("", name) else name
