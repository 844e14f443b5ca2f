"""Intervals of work on numbered lanes: blocks on SMs, or tasks on workers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MOST_INTERVALS = 4000
_MERGED_RESOLUTION = 400


@dataclass(frozen=True)
class Timeline:
    lane: list[int]
    start_us: list[float]
    end_us: list[float]
    lanes: int
    count: int  # how many intervals ran; more than are listed, if neighbours were merged
    lane_name: str = "SM"
    interval_name: str = "block"


def timeline(
    lane: NDArray[np.integer],
    start_us: NDArray[np.floating],
    end_us: NDArray[np.floating],
    lanes: int,
    lane_name: str = "SM",
    interval_name: str = "block",
) -> Timeline:
    """Past a few thousand intervals, those that no plot could tell apart are merged."""
    count = len(lane)
    order = np.lexsort((start_us, lane))
    lane, start_us, end_us = lane[order], start_us[order], end_us[order]
    if count > MOST_INTERVALS:
        span = end_us.max()
        # Laying the lanes end to end lets one running maximum serve them all.
        shift = lane * 2 * span
        reach = np.maximum.accumulate(end_us + shift)
        opens = np.r_[True, (start_us + shift)[1:] - reach[:-1] > span / _MERGED_RESOLUTION]
        closes = np.r_[opens[1:], True]
        lane, start_us, end_us = lane[opens], start_us[opens], (reach - shift)[closes]
    return Timeline(
        lane.tolist(),
        start_us.round(2).tolist(),
        end_us.round(2).tolist(),
        lanes,
        count,
        lane_name,
        interval_name,
    )
