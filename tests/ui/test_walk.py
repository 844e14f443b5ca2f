"""Seeded random walks over a panel in JupyterLab. LABKIT_WALKS=3x200 takes three of 200 actions."""

import os
import random
from functools import cache

import pytest

import labkit
from labkit.experiment.results_file import Reader
from tests.ui.browsing import button, check, click_cell, settled, shown

pytestmark = pytest.mark.browser

WALKS, ACTIONS = map(int, os.environ.get("LABKIT_WALKS", "1x40").split("x"))
SIZES = {"size": [32, 64, 128]}
recorded = cache(labkit.recorded)


def press_a_slider(page, chance):
    sliders = page.locator(".lk-slider input:enabled")
    slider = sliders.nth(chance.randrange(sliders.count())).element_handle()
    slider.focus()
    before = slider.input_value()
    page.keyboard.press("ArrowRight" if before == "0" else "ArrowLeft")
    assert slider.input_value() != before
    for _ in range(chance.choice([0, 0, 3])):
        page.keyboard.press(chance.choice(["ArrowLeft", "ArrowRight", "ArrowRight", "Home"]))


def drag_a_slider(page, chance):
    sliders = page.locator(".lk-slider input:enabled")
    box = sliders.nth(chance.randrange(sliders.count())).bounding_box()
    start, end = (box["x"] + chance.random() * box["width"] for _ in "ab")
    page.mouse.move(start, middle := box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(end, middle, steps=5)
    page.mouse.up()


def choose(*names):
    def choosing(page, chance):
        menu = page.get_by_role("combobox", name=chance.choice(names), exact=True)
        menu.select_option(index=chance.randrange(menu.locator("option").count()))

    return choosing


def click_a_cell(page, chance):
    click_cell(page, chance.random() * 0.9 + 0.05, chance.random() * 0.9 + 0.05)


def sweep_or_stop(page, chance):
    button(page, "Sweep").or_(button(page, "Stop")).first.click()


def reload(page, chance):
    page.evaluate("jupyterapp.shell.currentWidget.context.save()")
    page.reload()


MOVES = {
    press_a_slider: 8,
    drag_a_slider: 4,
    choose("Source"): 5,
    choose("Across", "Up", "The rest"): 5,
    click_a_cell: 5,
    sweep_or_stop: 3,
}


@pytest.mark.timeout(ACTIONS * 15)
@pytest.mark.parametrize("seed", range(WALKS))
def test_all_that_is_shown_agrees_with_one_row(run_notebook, tmp_path, seed):
    out, chance = tmp_path / "live.jsonl", random.Random(seed)
    listing = labkit.panel("sincos", SIZES, source="recorded")
    names = [source.arguments.get("source") for source in listing._session.view.sources]
    listing.close()
    page = run_notebook(f"import labkit\nlabkit.panel('sincos', {SIZES}, out='{out}').wait()")
    moves = chance.choices(list(MOVES), list(MOVES.values()), k=ACTIONS)
    moves[chance.randrange(ACTIONS)] = reload
    agreed = 0
    for move in moves:
        settled(page)
        move(page, chance)
        seen = shown(page)
        if (name := names[seen["source"]]) or not seen[
            "source"
        ]:  # only the first device has a file
            agreed += check(seen, recorded(name) if name else Reader(out).results)
    print(f"{agreed} of {ACTIONS} views showed a trial")
    assert agreed > ACTIONS / 3
