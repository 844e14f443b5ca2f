"""The top of the panel: the sliders' trial in large figures, or why it has none."""

import re
from collections.abc import Iterator, Mapping

from labkit.experiment import Trial
from labkit.ui.panel.markup import Node, node
from labkit.ui.panel.view import Reading, View
from labkit.ui.wording import fitting_unit, number

_FAILURES = {
    "wrong": "The result is wrong",
    "invalid": "This cannot run",
    "compile_error": "The kernel does not compile",
    "crashed": "The kernel crashed",
    "timeout": "The kernel ran out of time",
}
_POSITION = re.compile(r"([\w.-]+)(?::(\d+):|\((\d+)\):)")
_DIRECTIVE = re.compile(r'#line (\d+) "(.+)"')
_MOST_QUOTED = 3


def headline(view: View) -> list[Node]:
    trial = view.point and view.point.trial
    if trial and trial.status != "ok":
        return [_failure(trial, view.header.sources)]
    if view.violation and not trial:
        return [_failure(Trial(view.config, "invalid", message=f"{view.violation}."), {})]
    return [_card(reading, view) for reading in view.readings]


def _card(reading: Reading, view: View) -> Node:
    about, value = view.header.metrics.get(reading.metric), reading.value
    name = node("div.name", reading.metric, title=about and about.description)
    if about and value is not None:
        unit = fitting_unit(value, about.unit)
        figure = node("div.figure", node("b", unit.digits(value)), f" {unit.name}")
        body = [figure, *_comparisons(reading, value, view)]
    else:
        body = [node("div.figure.faint", "–"), node("p.faint", _absence(view))]
    return node("div.card.reading", name, *body, data_metric=reading.metric)


def _absence(view: View) -> str:
    if view.point:
        return "This trial lacks it."
    if not view.config:
        return "There are no trials yet."
    return "Measuring…" if view.busy else "Not measured."


def _comparisons(reading: Reading, value: float, view: View) -> Iterator[Node]:
    about, winner = view.header.metrics[reading.metric], reading.winner
    own = fitting_unit(value, about.unit)

    def gauge(kind: str, other: float, name: str, verdict: str = "") -> Node:
        """Its bar is full where the value is as good as the other."""
        ratio = value / other if value > 0 < other else 1
        if about.direction == "min":
            share, words = 1 / ratio, f"{number(ratio, 2 + (ratio < 2 or ratio >= 99))}× {name}"
        else:
            share, words = ratio, f"{number(100 * ratio, 2 + (ratio >= 0.99))}% of {name}"
        unit = fitting_unit(other, about.unit)
        target = unit.digits(other) if unit == own else unit.stated(other)
        return node(
            f"div.gauge.{kind}",
            node("div.bar", node("i", style=f"width: {min(share, 1):.1%}")),
            node("p", node("span", verdict or words), node("span", target)),
            title=f"The {name} is {unit.stated(other)}",
        )

    if winner and winner.best and winner.value is not None:
        own_config = {name: view.config[name] for name in winner.best}
        verdict = "" if value > 0 < winner.value else "the best is"
        if own_config in winner.ties:
            verdict = "level with the best"
        elif own_config == winner.best:
            verdict = f"★ best of {winner.evaluations:,}"
        yield gauge("best", winner.value, "best seen", verdict)
    if reading.ceiling and value > 0:
        yield gauge("roof", reading.ceiling, reading.ceiling_name)


def _failure(trial: Trial, sources: Mapping[str, str]) -> Node:
    quoted = [
        node("pre.quoted", node("span.faint", f"{file}, line {line}"), "\n", text.strip())
        for (file, line), text in blamed_lines(trial.message, sources).items()
    ]
    message = node("pre" if "\n" in trial.message else "p", trial.message)
    title = node("h4", _FAILURES[trial.status])
    return node("div.card.failure", title, *quoted[:_MOST_QUOTED], message, role="alert")


def blamed_lines(message: str, sources: Mapping[str, str]) -> dict[tuple[str, int], str]:
    """By file and number, the lines that a compiler's message names."""
    lines: dict[tuple[str, int], str] = {}
    for file, source in sources.items():
        line = 1
        for text in source.split("\n"):
            if directive := _DIRECTIVE.match(text):  # where an included file was pasted in
                line, file = int(directive[1]), directive[2]
            else:
                lines.setdefault((file, line), text)
                line += 1
    named = ((file, int(colon or bracket)) for file, colon, bracket in _POSITION.findall(message))
    return {place: lines[place] for place in named if place in lines}
