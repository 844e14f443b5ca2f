"""A picture of one launch: its blocks dealt onto the multiprocessors, wave by wave."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from labkit.analysis.launch_model import Launches
from labkit.rounding import ceil_div
from labkit.ui.panel.markup import Node, node
from labkit.ui.panel.view import View
from labkit.ui.wording import counted

_MOST_BANDS = 16  # past this, waves are too thin to tell apart


@dataclass(frozen=True)
class Deal:
    """Equal blocks, dealt out one to each multiprocessor in turn."""

    blocks: int
    units: int
    unit_name: str
    resident: int  # blocks that one holds at once, or 0 if that is not known; a wave fills them all

    @property
    def rounds(self) -> int:
        return ceil_div(self.blocks, self.units)

    @property
    def waves(self) -> int:
        return self.resident and ceil_div(self.rounds, self.resident)

    @property
    def idle(self) -> int:
        """Those that get no block in the last round."""
        return self.rounds * self.units - self.blocks

    @property
    def sentence(self) -> str:
        dealt = f"{counted(self.blocks, 'block')} on {counted(self.units, self.unit_name)}"
        dealt += f", in {counted(self.waves, 'wave')}." if self.waves else "."
        if not self.idle:
            return f"{dealt} None is idle."
        how = "idle" if self.rounds == 1 else "idle at the end"
        return f"{dealt} {self.idle} {'is' if self.idle == 1 else 'are'} {how}."


def launch_card(view: View) -> Node | None:
    """None for a source that knows of no launch."""
    if not (view.header.device.limits and view.launches):
        return None
    whole_solve = view.point and view.point.trial.method.get("timed_by") == "wall clock"
    name = "main launch" if whole_solve else "the launch"
    idle, modelled = node("span.swatch", "idle"), node("span.badge.modelled", "modelled")
    title = node("div.name", node("span", name), idle, modelled)
    if not (deal := deal_of(view)):
        return node("div.card.launch", title, node("div.figure.faint", "–"))
    picture = node(
        "svg",
        *_shapes(deal),
        viewBox=f"0 0 {deal.units} {deal.rounds}",
        preserveAspectRatio="none",
        role="img",
        aria_label=f"A column for each {deal.unit_name}, with its blocks from the top down",
    )
    return node("div.card.launch", title, picture, node("p", deal.sentence))


def deal_of(view: View) -> Deal | None:
    device = view.header.device
    blocks = (
        view.point and view.point.trial.status == "ok" and view.point.trial.method.get("blocks")
    )
    if not (blocks and device.limits):
        return None
    if device.kind == "cpu":
        return Deal(blocks, device.limits.multiprocessors, "core", 1)
    launches = Launches.of(view.sheet.here, view.header)
    resident = int(np.nan_to_num(launches.resident[0])) if launches else 0
    return Deal(blocks, device.limits.multiprocessors, "SM", resident)


def _shapes(deal: Deal) -> Iterator[Node]:
    """One unit across for each multiprocessor, and one down for each round."""
    yield node("rect.wave", width=deal.units, height=deal.rounds)
    if 1 < deal.waves <= _MOST_BANDS:
        for top in range(deal.resident, deal.rounds, 2 * deal.resident):
            yield node("rect.wave.later", y=top, width=deal.units, height=deal.resident)
    last = {"x": deal.units - deal.idle, "y": deal.rounds - 1}
    yield node("rect.idle", **last, width=deal.idle, height=1)
    lines = [f"M{x} 0V{deal.rounds}" for x in range(1, deal.units)]
    lines += [f"M0 {y}H{deal.units}" for y in range(1, deal.rounds * (deal.rounds <= _MOST_BANDS))]
    yield node("path.gaps", d="".join(lines))
