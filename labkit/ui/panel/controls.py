"""The panel's sliders, menus and buttons."""

import math
from collections.abc import Iterator, Sequence

from labkit.experiment.results import FACTORS
from labkit.search.sizes import size_names
from labkit.ui.panel.markup import Node, button, menu, node, sends
from labkit.ui.panel.view import MOST_BUDGET, Slider, View
from labkit.ui.viewpoint import followers
from labkit.ui.wording import counted, joined

_FOLDS = [("held at the sliders", "held"), ("their best", "best"), ("their median", "median")]
_SHAPES = {"Block": ("threads_per_block", "thread"), "Grid": ("blocks", "block")}
_MOST_TICKS, _TALL = 20, 3


def slider_groups(view: View) -> Iterator[Node]:
    """The problem, the block, the grid and the rest."""
    about, names = view.header.space, list(view.config)
    sizes = size_names(view.header)
    groups = {"Problem": [n for n in names if n in sizes or about.get(n, {}).get("setup")]}
    for title, (product, _) in _SHAPES.items():
        groups[title] = [n for spelling in FACTORS[product] for n in spelling if n in names]
    groups["Tuning"] = names
    left = {slider.name: slider for slider in view.sliders}
    for title, members in groups.items():
        if sliders := [left.pop(name) for name in members if name in left]:
            product = _product(view, title, members, alone=not groups["Block"])
            yield node(
                "div.group",
                node("div.name", title, node("span.product", product)),
                node("div.sliders", *(_slider(each, view) for each in sliders)),
                role="group",
                aria_label=title,
                style=f"--columns: {math.ceil(len(sliders) / _TALL)}",
            )


def _product(view: View, title: str, names: Sequence[str], alone: bool) -> str:
    """What was launched, where that is known; a kernel need not launch the product of its sides."""
    launched = view.point.trial.method if view.point else {}
    if title == "Tuning" and alone and "threads_per_block" in launched:
        return f"{counted(launched['threads_per_block'], 'thread')} a block"
    if title not in _SHAPES:
        return ""
    (product, noun), sides = _SHAPES[title], [view.config[name] for name in names]
    if product in launched:
        return counted(launched[product], noun)
    whole = all(isinstance(side, int) for side in sides)
    return f"{' × '.join(map(str, sides))} = {math.prod(sides):,}" if whole else ""


def _slider(slider: Slider, view: View) -> Node:
    label, last = slider.stops[slider.position], len(slider.stops) - 1
    track = node(
        "input",
        type="range",
        max=last,
        value=str(slider.position),
        disabled=not last,
        stops=slider.stops,
        aria_label=slider.name,
        aria_valuetext=label,
        data_send=sends("slide", "label", name=slider.name),
        style=f"--gaps: {last if 0 < last <= _MOST_TICKS else 1}",
    )
    hint = view.header.space.get(slider.name, {}).get("description")
    longest = f"--longest: {max(map(len, slider.stops))}"
    parts = (
        node("span", slider.name),
        track,
        node("span.readout", label, title=label, style=longest),
    )
    return node("label.slider", *parts, title=hint or slider.name, data_name=slider.name)


def constants(view: View) -> str:
    """The parameters that have no slider."""
    sliding = {slider.name for slider in view.sliders}
    fixed = joined(f"{n} is {value}" for n, value in view.config.items() if n not in sliding)
    return fixed and f"Throughout, {fixed}."


def source_menu(view: View) -> Node | None:
    options = [(source.label, number) for number, source in enumerate(view.sources)]
    chosen = menu("Source", options, view.sources.index(view.source), sends("switch", "source"))
    return node("label.source", "Source", chosen) if options[1:] else None


def metric_menu(view: View, side: int, name: str, optional: bool = False) -> Node:
    """Choosing the other heatmap's metric swaps the two."""
    shown = list(view.sheet.viewpoint.metrics)

    def showing(metric: str) -> list[str]:
        new = [*shown[:side], metric, *shown[side + 1 :]]
        return list(dict.fromkeys(new if len(set(new)) == len(new) else shown[::-1]))

    options = [(metric, showing(metric)) for metric in view.metrics]
    if optional:
        options = [("none", shown[:1]), *(each for each in options if each[1][1:])]
    return menu(name, options, shown, sends("look", "metrics"))


def axis_menus(view: View) -> Iterator[Node]:
    viewpoint, names = view.sheet.viewpoint, [(name, name) for name in view.axes]
    for words, field, options in (
        ("Across", "x", names),
        ("Up", "y", [*names, ("nothing", "")]),
        ("The rest", "fold", _FOLDS),
    ):
        yield node(
            "label", words, menu(words, options, getattr(viewpoint, field), sends("look", field))
        )


def job_buttons(view: View) -> Iterator[Node]:
    """Sweep turns into Stop where it stands, so that the keyboard's focus stays with it."""
    if view.job:
        yield button("stop", "Stop", sends("stop"), title="Keep what has been measured")
    else:
        hint = "Fill in the heatmaps" if view.source.live else "Replay the heatmaps' trials"
        yield button("primary", "Sweep", sends("sweep"), title=hint)
    for words, hint in (
        ("Tune", f"Search for the best {view.objective}"),
        ("Explain", "Find the pattern"),
    ):
        yield button("", words, sends(words.lower()), title=hint, aria_disabled=view.job and "true")
    if view.busy and not view.job:
        yield button("stop", "Stop", sends("stop"), title="Give up measuring this point")


def settings(view: View) -> Node:
    choices, goals = view.choices, [(name, name) for name in view.objectives]
    number = {"type": "number", "min": 1, "max": MOST_BUDGET, "value": str(choices.budget)}
    follow = node(
        "input", type="checkbox", checked=str(choices.follow), data_send=sends("choose", "follow")
    )
    return node(
        "details.settings",
        node("summary", "Settings"),
        node(
            "div.row",
            node("label", "Second heatmap", metric_menu(view, 1, "Second heatmap", optional=True)),
            node(
                "label",
                "Tune for",
                menu("Tune for", goals, view.objective, sends("choose", "objective")),
            ),
            node(
                "label",
                "Trials to tune with",
                node("input", **number, data_send=sends("choose", "budget")),
            ),
            view.source.live
            and followers(view.header)
            and node("label", follow, "The grid follows the block"),
        ),
    )
