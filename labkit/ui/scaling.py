"""How a run's time falls as devices are added, and where the rest of it goes."""

import numpy as np
import pandas as pd

from labkit.analysis.scaling import PARTS, fit_scaling, scaling_tables
from labkit.experiment import Results
from labkit.ui.figure import COLOURS, FAINT, Figure, new_figure, origin_of, text

__all__ = ["speed_up", "time_split"]

_PART_NAMES = dict(zip(PARTS, ("kernels", "transfers and messages", "host"), strict=True))
_SHARED = "shared hardware"


def speed_up(results: Results, modelled_to: int = 32) -> Figure:
    """Speed-up and efficiency against one device, and a model of them up to `modelled_to`."""
    tables = scaling_tables(results)
    shared = sorted({n for table in tables.values() for n in table.index[table["shared"]]})
    left_out = f". Left out, as they {_SHARED}: {', '.join(map(str, shared))}" if shared else ""
    figure = new_figure(
        "What more devices bring",
        origin_of(results) + left_out,
        x="devices",
        columns=["speed-up over one device", "efficiency (%)"],
    )
    most = max(modelled_to, *(table.index.max() for table in tables.values()))
    counts = np.arange(1, most + 1)

    def draw(table: pd.DataFrame, name: str, **style: object) -> None:
        for column, values in enumerate((table["speed_up"], 100 * table["efficiency"]), 1):
            named = {"name": text(name), "legendgroup": name, "showlegend": column == 1}
            figure.add_scatter(x=table.index, y=values, row=1, col=column, **named, **style)

    ideal = pd.DataFrame({"speed_up": counts, "efficiency": 1.0}, counts)
    draw(ideal, "ideal", mode="lines", line={"color": FAINT, "width": 1})
    for colour, (name, table) in zip(COLOURS, tables.items(), strict=False):
        if model := fit_scaling(table):
            line = {"color": colour, "dash": "dash"}
            draw(model.predict(counts.tolist()), f"{name}, modelled", mode="lines", line=line)
        marker = {"color": colour, "size": 9}
        draw(table, f"{name}, {results.header.origin}", mode="markers", marker=marker)
    ticks = [2**power for power in range(int(most).bit_length())]
    figure.update_xaxes(type="log", tickvals=ticks)
    figure.update_yaxes(type="log", tickvals=ticks, col=1)
    figure.update_yaxes(rangemode="tozero", col=2)
    return figure


def time_split(results: Results) -> Figure:
    """Each device count's time in kernels, in transfers and on the host."""
    tables = scaling_tables(results)
    is_shared = any(table["shared"].any() for table in tables.values())
    figure = new_figure(
        "Where a run's time goes",
        origin_of(results) + f". * {_SHARED}, so it shows no speed-up" * is_shared,
        x="devices",
        y="time (ms)",
        columns=list(tables),
    )
    for column, table in enumerate(tables.values(), 1):
        counts = [f"{count}{'*' * shared}" for count, shared in table["shared"].items()]
        for colour, (part, name) in zip(COLOURS, _PART_NAMES.items(), strict=False):
            named = {"name": name, "legendgroup": name, "showlegend": column == 1}
            figure.add_bar(x=counts, y=table[part], marker_color=colour, row=1, col=column, **named)
    longest = max(table[list(PARTS)].sum(axis=1).max() for table in tables.values())
    figure.update_layout(barmode="stack")
    figure.update_xaxes(type="category")
    figure.update_yaxes(range=[0, 1.05 * longest])
    return figure
