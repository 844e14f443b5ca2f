"""Our Plotly figures as PNG, through Matplotlib, since Plotly's own export needs a browser."""

import html
import io
import itertools
import re
from collections import defaultdict
from typing import Any

import matplotlib
import numpy as np
import plotly.graph_objects as go
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import LogLocator
from PIL import Image

_WIDTH, _DPI = 900, 100
_POINTS = 72 / _DPI  # in a pixel
_STYLE: Any = {"font.size": 8.5, "text.parse_math": False, "axes.axisbelow": True}
_DASHES = {"dash": "--", "longdash": "--", "dot": ":", "dashdot": "-."}
_SYMBOLS = {"x": "x", "square": "s", "diamond": "D", "star": "*", "cross": "+", "triangle": "^"}
_BAR_ROOM, _LEGEND_LETTER = 80, 6.3


def png(figure: go.Figure) -> bytes:
    """Heatmaps, scatters, bars and histograms, with the layout's annotations and shapes."""
    with matplotlib.rc_context(_STYLE):
        drawn = io.BytesIO()
        _Sheet(figure).page.savefig(drawn, format="png")
    packed = io.BytesIO()
    with Image.open(drawn) as image:  # a palette makes a notebook a third of the size
        image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(packed, "png")
    return packed.getvalue()


def _plain(markup: object) -> str:
    return html.unescape(
        re.sub(r"<[^>]*>", "", str("" if markup is None else markup).replace("<br>", "\n"))
    )


def _colour(css: str) -> Any:
    if not css.startswith("rgb"):
        return to_rgba(css)
    red, green, blue, *alpha = map(float, re.findall(r"[\d.]+", css))
    return (red / 255, green / 255, blue / 255, *(alpha or [1]))


def _scale(stops: Any, reverse: bool | None) -> Any:
    scale = matplotlib.colormaps["viridis"]
    if stops:
        scale = LinearSegmentedColormap.from_list("", [(at, _colour(css)) for at, css in stops])
    return scale.reversed() if reverse else scale


def _values(given: Any) -> Any:
    values = np.asarray(() if given is None else given)
    if any(isinstance(value, str) for value in values.flat[:2]):
        return [_plain(value) for value in values]
    return values.astype(float)


def _pixels(size: Any, default: float) -> Any:
    return np.asarray(default if size is None else size) * _POINTS


class _Sheet:
    def __init__(self, figure: go.Figure) -> None:
        self.layout = layout = figure.layout
        self.height = layout.height or 450
        self.page = Figure((_WIDTH / _DPI, self.height / _DPI), _DPI)
        traces = [trace for trace in figure.data if trace.visible in (None, True)]
        listed = [t for t in traces if t.name and t.showlegend is not False and t.type != "heatmap"]
        listed = listed if layout.showlegend or (layout.showlegend is None and traces[1:]) else []
        legend = max((60 + _LEGEND_LETTER * len(_plain(t.name)) for t in listed), default=0)
        scaled = any(t.type == "heatmap" or t.marker.showscale for t in traces)
        spare = 1 - max(((axis.domain or (0, 1))[1] for axis in figure.select_xaxes()), default=1)
        right = 20 + legend + max(_BAR_ROOM * scaled - spare * _WIDTH, 0)
        tilted = layout.xaxis.ticktext if layout.xaxis.tickangle else None
        bottom = 55 + 6 * max((len(_plain(label)) for label in tilted or ()), default=0)
        words = [
            len(y) for t in traces if t.y is not None and len(t.y) and _worded(t.y) for y in t.y
        ]
        words += [len(_plain(tick)) for tick in layout.yaxis.ticktext or ()]
        digits = 6 if layout.yaxis.type == "log" else 4
        left, top = 50 + 6 * max([digits, *words]), layout.margin.t or 75
        self.box = (left, bottom, _WIDTH - left - right, self.height - bottom - top)
        self.plots: dict[tuple[str, str], Axes] = {}
        self.stacks: dict[Any, float] = defaultdict(float)
        self.bars = [trace for trace in traces if trace.type == "bar"]

        colours = itertools.cycle(layout.template.layout.colorway or ["C0"])
        for trace in traces:
            axes = self._plot(trace.xaxis or "x", trace.yaxis or "y")
            label = _plain(trace.name) if any(trace is each for each in listed) else None
            draw = getattr(self, f"_{trace.type.removesuffix('gl')}")
            draw(axes, trace, next(colours), label)
        for (x, y), axes in self.plots.items():
            self._finish(axes, x, y)
        self._decorate(bool(listed))

    def _axis(self, name: str) -> Any:
        return self.layout[f"{name[0]}axis{name[1:]}"]

    def _paper(self, x: float, y: float) -> tuple[float, float]:
        left, bottom, width, height = self.box
        return (left + x * width) / _WIDTH, (bottom + y * height) / self.height

    def _plot(self, x: str, y: str) -> Axes:
        if (x, y) not in self.plots:
            if under := self._axis(y).overlaying:
                axes = self._plot(x, under).twinx()
            else:
                xs, ys = (self._axis(name).domain or (0, 1) for name in (x, y))
                (left, bottom), (right, top) = map(self._paper, xs, ys)
                axes = self.page.add_axes((left, bottom, right - left, top - bottom))
                axes.spines[["top", "right"]].set_visible(False)
            for name, set_scale in ((x, axes.set_xscale), (y, axes.set_yscale)):
                if self._axis(name).type == "log":
                    set_scale("log")
            self.plots[x, y] = axes
        return self.plots[x, y]

    def _colour_bar(self, axes: Axes, drawn: Any, colorbar: Any) -> None:
        bar = self.page.colorbar(drawn, cax=axes.inset_axes((1.02, 0, 0.03, 1)))
        bar.set_label(_plain(colorbar.title.text))
        if colorbar.tickvals is not None and colorbar.ticktext is not None:
            bar.set_ticks(colorbar.tickvals, labels=list(map(_plain, colorbar.ticktext)))

    def _heatmap(self, axes: Axes, trace: Any, _: str, __: str | None) -> None:
        z = np.ma.masked_invalid(np.asarray(() if trace.z is None else trace.z, float))
        if not z.count():
            return
        x, y = (
            _values(range(count) if given is None else given)
            for given, count in ((trace.x, z.shape[1]), (trace.y, z.shape[0]))
        )
        low, high = trace.zmin, trace.zmax
        if trace.zmid is not None and low is None:
            reach = np.abs(z - trace.zmid).max()
            low, high = trace.zmid - reach, trace.zmid + reach
        scale = _scale(trace.colorscale, trace.reversescale)
        drawn = axes.pcolormesh(x, y, z, cmap=scale, norm=Normalize(low, high))
        if trace.texttemplate and trace.text is not None:
            for (row, column), words in np.ndenumerate(np.asarray(trace.text)):
                light = sum(drawn.to_rgba(z.filled(np.inf)[row, column])[:2]) > 0.9
                ink = "black" if light or z[row, column] is np.ma.masked else "white"
                axes.text(x[column], y[row], _plain(words), ha="center", va="center", color=ink)
        if trace.showscale is not False:
            self._colour_bar(axes, drawn, trace.colorbar)

    def _scatter(self, axes: Axes, trace: Any, colour: str, label: str | None) -> None:
        x, y, mode = _values(trace.x), _values(trace.y), trace.mode or "lines+markers"
        marker, line = trace.marker, trace.line
        painted = marker.color if isinstance(marker.color, str) else None
        ink = _colour(line.color or painted or colour)
        if trace.fill == "toself":
            axes.fill(x, y, color=_colour(trace.fillcolor or colour), lw=0, label=label)
        elif trace.fill:
            below = axes.lines[-1].get_ydata() if trace.fill == "tonexty" else 0
            axes.fill_between(x, y, below, color=_colour(trace.fillcolor or colour), lw=0)
        if "lines" in mode:
            style = {"ls": _DASHES.get(line.dash, "-"), "lw": _pixels(line.width, 2)}
            steps = "steps-post" if line.shape == "hv" else "default"
            axes.plot(x, y, color=ink, label=label, ds=steps, alpha=trace.opacity, **style)
            label = None
        if "markers" in mode and len(x):
            self._markers(axes, x, y, marker, _colour(painted) if painted else ink, label)
        if "text" in mode:
            words = [trace.text] * len(x) if isinstance(trace.text, str) else trace.text
            place = str(trace.textposition or "")
            dx, dy = (
                ("right" in place) - ("left" in place),
                ("top" in place) - ("bottom" in place),
            )
            lettering: Any = {
                "color": _colour(trace.textfont.color) if trace.textfont.color else None,
                "ha": ("center", "left", "right")[dx],
                "va": ("center", "bottom", "top")[dy],
            }
            for at, word in zip(zip(x, y, strict=True), words, strict=True):
                axes.annotate(
                    _plain(word), at, (4 * dx, 4 * dy), textcoords="offset points", **lettering
                )

    def _markers(
        self, axes: Axes, x: Any, y: Any, marker: Any, ink: Any, label: str | None
    ) -> None:
        symbol = marker.symbol if isinstance(marker.symbol, str) else ""
        shape = _SYMBOLS.get(symbol.partition("-")[0], "o")
        paint: dict[str, Any] = {"color": ink, "linewidths": 1.2 * (shape in "x+")}
        if marker.color is not None and not isinstance(marker.color, str):
            if _worded(marker.color):
                paint["color"] = list(map(_colour, marker.color))
            else:
                paint = {"c": marker.color, "vmin": marker.cmin, "vmax": marker.cmax, "lw": 0}
                paint["cmap"] = _scale(marker.colorscale, marker.reversescale)
        elif "open" in symbol:
            paint = {"facecolors": "none", "edgecolors": [ink], "linewidths": 1.5}
        area = _pixels(marker.size, 6) ** 2
        drawn = axes.scatter(
            x, y, area, marker=shape, label=label, alpha=marker.opacity, zorder=3, **paint
        )
        if marker.showscale:
            self._colour_bar(axes, drawn, marker.colorbar)

    def _bar(self, axes: Axes, trace: Any, colour: str, label: str | None) -> None:
        sideways = trace.orientation == "h"
        places, lengths = map(_values, (trace.y, trace.x) if sideways else (trace.x, trace.y))
        axis = axes.yaxis if sideways else axes.xaxis
        axis.update_units(places)
        places = np.asarray(axis.convert_units(places), float)
        gaps = np.diff(np.unique(places))
        width = trace.width if trace.width is not None else 0.8 * (gaps.min() if len(gaps) else 1)
        base = 0 if trace.base is None else np.asarray(trace.base, float)
        if self.layout.barmode in ("stack", "relative"):
            base = np.array([self.stacks[axes, place] for place in places])
            self.stacks.update(zip(((axes, p) for p in places), base + lengths, strict=True))
        elif self.layout.barmode != "overlay" and trace.base is None:
            group = [id(bar) for bar in self.bars if bar.xaxis == trace.xaxis]
            width = width / len(group)
            places = places + (group.index(id(trace)) - (len(group) - 1) / 2) * width
        paint = colour if trace.marker.color is None else trace.marker.color
        paint = _colour(paint) if isinstance(paint, str) else list(map(_colour, paint))
        (axes.barh if sideways else axes.bar)(
            places, lengths, width, base, color=paint, label=label, lw=0
        )

    def _histogram(self, axes: Axes, trace: Any, colour: str, label: str | None) -> None:
        paint = _colour(trace.marker.color or colour)
        axes.hist(_values(trace.x), trace.nbinsx or "auto", color=paint, label=label)

    def _finish(self, axes: Axes, x: str, y: str) -> None:
        for name, axis, set_limits in (
            (x, axes.xaxis, axes.set_xlim),
            (y, axes.yaxis, axes.set_ylim),
        ):
            given, logarithmic = self._axis(name), self._axis(name).type == "log"
            axis.set_label_text(_plain(given.title.text))
            axis.set_visible(given.visible is not False)
            if logarithmic:
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter("")
                if given.dtick == "D2":
                    axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            if given.tickvals is not None:
                labels = None if given.ticktext is None else list(map(_plain, given.ticktext))
                tilt = {"rotation": -given.tickangle} if labels and given.tickangle else {}
                axis.set_ticks(list(given.tickvals), labels, **tilt)
            if given.showgrid is not False:
                axis.grid(True, color="#e6e8eb")
            if given.range and None not in given.range:
                set_limits(*(10.0**end if logarithmic else end for end in given.range))
            elif given.autorange == "reversed":
                axis.set_inverted(True)
            elif given.rangemode == "tozero":
                set_limits(0)
            if given.scaleanchor:
                axes.set_aspect(given.scaleratio or 1)
        axes.set_facecolor(_colour(self.layout.plot_bgcolor or "white"))

    def _placed(self, item: Any) -> tuple[Axes, Any]:
        """The plot that an annotation or shape belongs to, and the transform of its position."""
        refs = item.xref or "x", item.yref or "y"
        names = [ref.split()[0] for ref in refs]
        axes = next(
            (a for key, a in self.plots.items() if set(names) - {"paper"} <= set(key)),
            next(iter(self.plots.values())),
        )
        (left, bottom), (right, top) = self._paper(0, 0), self._paper(1, 1)
        shrink = matplotlib.transforms.Affine2D().scale(right - left, top - bottom)
        paper = shrink.translate(left, bottom) + self.page.transFigure
        each = [
            paper if ref == "paper" else axes.transAxes if "domain" in ref else axes.transData
            for ref in refs
        ]
        return axes, matplotlib.transforms.blended_transform_factory(*each)

    def _decorate(self, legend: bool) -> None:
        title, top = self.layout.title, 1 - 12 / self.height
        self.page.text(0.012, top, _plain(title.text), size=11, va="top")
        self.page.text(
            0.012, top - 22 / self.height, _plain(title.subtitle.text), color="#6a737d", va="top"
        )
        if legend:
            self.page.legend(
                loc="upper right", bbox_to_anchor=(1, self._paper(0, 1)[1]), frameon=False
            )
        for note in self.layout.annotations if self.plots else ():
            axes, transform = self._placed(note)
            x, y = (
                10.0**value if ref[0] != "p" and " " not in ref and self._axis(ref).type == "log"
                else value
                for ref, value in ((note.xref or "x", note.x), (note.yref or "y", note.y))
            )  # fmt: skip
            align = {"ha": note.xanchor, "va": note.yanchor}
            align = {k: "center" if v in (None, "auto", "middle") else v for k, v in align.items()}
            axes.text(x, y, _plain(note.text), transform=transform, **align)
        for shape in self.layout.shapes if self.plots else ():
            axes, transform = self._placed(shape)
            ink, dash = _colour(shape.line.color or "gray"), _DASHES.get(shape.line.dash, "-")
            style = {"ls": dash, "lw": _pixels(shape.line.width, 1), "transform": transform}
            if shape.type == "line":
                axes.plot([shape.x0, shape.x1], [shape.y0, shape.y1], color=ink, **style)
            else:
                size = shape.x1 - shape.x0, shape.y1 - shape.y0
                style |= {"fc": _colour(shape.fillcolor or "none"), "alpha": shape.opacity}
                axes.add_artist(Rectangle((shape.x0, shape.y0), *size, ec=ink, **style))


def _worded(values: Any) -> bool:
    return isinstance(values[0], str)
