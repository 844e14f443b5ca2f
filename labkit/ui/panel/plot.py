"""A Plotly figure as a widget that another thread may redraw."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import anywidget
import traitlets
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

from labkit.ui.figure import CONFIG


class Plot(anywidget.AnyWidget):
    """Plotly's FigureWidget carries 5 MB of script each, and loses its updates on a reload."""

    _esm = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    figure = traitlets.Unicode().tag(sync=True)

    def __init__(
        self,
        clicked: Callable[[int, int, int], None] | None = None,
        pictured: Callable[[str], None] | None = None,
    ) -> None:
        super().__init__(layout={"width": "100%", "overflow": "hidden"})
        self._clicked, self._pictured = clicked, pictured
        self.on_msg(self._heard)

    def show(self, figure: Mapping[str, Any] | None) -> None:
        config = CONFIG | {"responsive": False, "displayModeBar": False}
        self.figure = to_json_plotly({**figure, "config": config}) if figure else ""

    def _heard(self, _: object, message: dict[str, Any], __: object) -> None:
        if message.get("wants") == "library":
            self.send({}, [get_plotlyjs().encode()])
        elif self._clicked and "click" in message:
            self._clicked(*message["click"])
        elif self._pictured and "picture" in message:
            self._pictured(message["picture"].partition(",")[2])
