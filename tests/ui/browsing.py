"""Reading a panel as a browser shows it, and holding that against a file of results."""

import re

import numpy as np

READ = """panel => {
    const texts = (root, query) => [...root.querySelectorAll(query)].map(each => each.textContent);
    const menu = name => JSON.parse(panel.querySelector(`[aria-label="${name}"]`)?.value ?? 0);
    return {
        source: menu("Source"), x: menu("Across"), y: menu("Up"), fold: menu("The rest"),
        badge: texts(panel, ".lk-top .lk-badge b")[0],
        errors: texts(panel, ".lk-error"),
        failure: texts(panel, ".lk-failure h4")[0],
        sliders: [...panel.querySelectorAll(".lk-slider")].map(slider => {
            const input = slider.querySelector("input");
            return [...texts(slider, "span"), input.stops[input.value]];
        }),
        figures: [...panel.querySelectorAll(".lk-reading")].map(
            card => texts(card, ".lk-name, .lk-figure")),
        heatmaps: [...panel.querySelectorAll(".lk-heatmap")].map(heatmap => {
            const {data, layout} = heatmap.querySelector(".js-plotly-plot");
            const cells = data.find(trace => trace.name == "cells");
            const frame = layout.shapes.find(shape => shape.name == "sliders");
            const [column, row] = frame ? [frame.x0, frame.y0].map(Math.ceil) : [];
            return {
                metric: heatmap.querySelector("select").selectedOptions[0].textContent,
                value: cells.z[row]?.[column],
                label: cells.hovertext[row]?.[column],
            };
        }),
    };
}"""
_SIZES = {"s": 1e3, "µs": 1e-3, "ns": 1e-6}  # in ms


def settled(page, number=0):
    """The panel, once it has drawn the answer to all that was done to it."""
    panel = page.locator(".labkit-panel").nth(number)
    panel.and_(page.locator("[aria-busy=false]")).wait_for(state="attached")
    return panel


def shown(page):
    """Read at an instant when nothing is half drawn."""
    panel = "document.querySelector('.labkit-panel[aria-busy=false]')"
    reading = f"{panel} && ({READ})({panel})"
    return page.wait_for_function(reading).json_value()


def slider(page, name):
    return page.get_by_role("slider", name=name, exact=True).first


def button(page, name):
    return page.locator(".labkit-panel").get_by_role("button", name=name, exact=True)


def click_cell(page, across, up, side=0):
    """At those shares of a heatmap's width and height."""
    area = page.locator(".lk-cells .nsewdrag").nth(side)
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    page.mouse.move(x := box["x"] + across * box["width"], y := box["y"] + (1 - up) * box["height"])
    page.mouse.click(x, y)


def value_of(figure):
    digits, unit = re.fullmatch(r"([\d.,e+-]+) ?(.*)", figure).groups()
    prefix = {"M ": 1e6, "G ": 1e9}.get(unit[:2], 1)
    return float(digits.replace(",", "")) * _SIZES.get(unit, prefix)


def check(seen, results):
    """The readouts, the large figures and the marked cell agree with one row, if True."""
    frame = results.frame
    for name, readout, under_the_thumb in seen["sliders"]:
        assert readout == under_the_thumb
        frame = frame[frame[name].astype(str) == readout]
    figures = {name: value_of(figure) for name, figure in seen["figures"] if figure != "–"}
    if not figures:  # it failed, cannot run or has yet to be measured
        assert seen["badge"] == "measured" or (frame["status"] != "ok").any()
        assert seen["badge"] == "measured" or seen["failure"]
        # Sweep is refused where the sliders break a rule.
        assert all("nothing here can run" in error for error in seen["errors"]), seen["errors"]
        return False
    assert not seen["errors"], seen["errors"]
    for name, value in figures.items():
        frame = frame[np.isclose(frame[name], value, rtol=0.0051, atol=0)]
    for heatmap in seen["heatmaps"]:
        for axis in filter(None, (seen["x"], seen["y"])):
            low, _, high = re.search(rf"\b{axis} ([^,<]+)", heatmap["label"])[1].partition("–")
            frame = frame[
                frame[axis].between(int(low), int(high)) if high else frame[axis].astype(str) == low
            ]
        if seen["fold"] == "held" and heatmap["metric"] in figures:
            frame = frame[frame[heatmap["metric"]] == heatmap["value"]]
    assert len(frame), seen
    return True
