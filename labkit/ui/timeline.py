"""A timeline: which lane was busy when."""

import numpy as np

from labkit.meters.timeline import Timeline
from labkit.ui.figure import COLOURS, Figure, new_figure

_HEIGHT, _ROOM = 360, 220


def timeline_figure(timeline: Timeline, subtitle: str) -> Figure:
    what, lanes = timeline.interval_name, timeline.lanes
    title = f"{timeline.count:,} {what}s on {lanes} {timeline.lane_name}s; a gap is idle"
    if len(timeline.lane) < timeline.count:
        title += f" (neighbouring {what}s are joined)"
    scale, unit = (1e3, "ms") if max(timeline.end_us, default=0) > 1e4 else (1, "µs")
    figure = new_figure(title, subtitle, x=f"time ({unit})", y=timeline.lane_name)
    lane, gap = np.array(timeline.lane, float), np.full(len(timeline.lane), np.nan)
    # One line with gaps is far quicker to draw than thousands of bars. Shades alternate.
    x = np.c_[timeline.start_us, timeline.end_us, gap] / scale
    for turn in range(2):
        figure.add_scatter(
            x=x[turn::2].ravel(),
            y=np.c_[lane, lane, gap][turn::2].ravel(),
            mode="lines",
            line={"color": COLOURS[4 * turn], "width": min(max(0.9 * _ROOM / lanes, 1), 24)},
            hoverinfo="skip",
        )
    figure.update_layout(height=_HEIGHT, showlegend=False)
    figure.update_xaxes(rangemode="tozero")
    figure.update_yaxes(range=[-0.5, lanes - 0.5], showgrid=False, tickformat="d")
    return figure
