"""The panel in real JupyterLab."""

import re
import statistics
import time
from pathlib import Path

import pytest

import labkit
from labkit.cli.lab import copy_notebooks
from tests.ui.browsing import button, check, click_cell, settled, shown, slider

pytestmark = pytest.mark.browser

RECORDED = "import labkit\nlabkit.panel('sincos', {'size': 320, 'loops': 1}, source='recorded')"
LIVE = "import labkit\nlabkit.panel('sincos', {'size': 64}, device='cpu', fold='best'%s)"
SWEEPING = re.compile(r"Sweeping: \d+ of 3,7\d\d, .* left")
# From the key going down to the frame after the last heatmap has been drawn.
DELAY = """panel => { window.delay = new Promise(resolve => {
    document.addEventListener('keydown', ({timeStamp}) => {
        const observer = new MutationObserver(() => {
            if (panel.ariaBusy == 'true') return;
            observer.disconnect();
            requestAnimationFrame(() => resolve(performance.now() - timeStamp));
        });
        observer.observe(panel, {attributeFilter: ['aria-busy']});
    }, {once: true, capture: true});
}) }"""
# Parts that stick out of the panel or lie over another, and heatmaps that do not fill their box.
MISPLACED = """panel => {
    const parts = [...panel.querySelectorAll(
        'button, select, input, .lk-slider span, .lk-card, .lk-scale, .lk-cells')];
    const box = part => part.getBoundingClientRect(), whole = box(panel);
    const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
        && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;
    const unfilled = part => part.figure
        && Math.abs(box(part.querySelector('.main-svg')).width - box(part).width) > 2;
    return parts.filter(part => box(part).right > whole.right || unfilled(part)
        || parts.some(other => other != part && meet(box(part), box(other)))
    ).map(part => part.outerHTML.slice(0, 80));
}"""


def test_the_keyboard_opens_and_pins_a_cell_and_a_reload_keeps_it_all(run_notebook):
    page = run_notebook(RECORDED)
    first = shown(page)
    for key in ("ArrowLeft", "Enter"):
        page.get_by_role("application").first.press(key)
        second = shown(page)
    assert second["sliders"] != first["sliders"]
    assert check(second, labkit.recorded("sincos-block-shapes"))
    button(page, "Pin").press("Enter")
    page.get_by_role("tab", name="Roofline").press("Enter")
    slider(page, "bz").press("ArrowRight")
    third = shown(page)

    page.evaluate("jupyterapp.shell.currentWidget.context.save()")
    page.reload()
    assert shown(page) == third
    assert page.locator(".lk-paper .legendtext", has_text="this trial").count() == 2
    assert {"bz 1", "bz 2"} <= set(page.locator(".lk-chips mark").all_text_contents())


def test_it_fits_every_width_and_its_buttons_save_and_copy(run_notebook, lab):
    page = run_notebook(RECORDED)
    settled(page).get_by_text("Settings").click()
    for width in (600, 1800, 800, 1366):
        page.set_viewport_size({"width": width, "height": 900})
        page.wait_for_function(
            f"panel => !({MISPLACED})(panel).length", arg=settled(page).element_handle()
        )

    page.context.grant_permissions(["clipboard-read"])
    button(page, "Copy Python").click()
    assert "source='sincos-block-shapes'" in page.evaluate("navigator.clipboard.readText()")
    button(page, "Save results").click()
    page.get_by_text("Saved 4,025 trials as sincos-1.jsonl").wait_for()
    assert len(labkit.load(lab.folder / "sincos-1.jsonl")) == 4025


def test_a_users_names_stay_text(run_notebook, tmp_path):
    (log := tmp_path / "log.csv").write_text("<img src=x>,b,time\n1,<b>,1\n2,<i>,2\n")
    page = run_notebook(f"import labkit\nlabkit.panel('{log}')")
    settled(page)
    click_cell(page, 0.2, 0.2)
    page.locator(".lk-chips", has_text="<img src=x> 1").wait_for()
    assert page.locator(".lk-cells .xtitle").first.text_content() == "<img src=x>"
    assert not page.locator(".labkit-panel img").count()


def test_a_sweep_leaves_the_notebook_free_and_ends_when_its_cell_runs_again(
    run_notebook, lab, workers_of, wait_until_gone
):
    page = run_notebook(LIVE % "", "print('free', 6 * 7)")
    button(page, "Sweep").click()
    page.get_by_text(SWEEPING).wait_for()
    page.locator(".jp-CodeCell .cm-content").nth(1).fill("print('free', 7 * 7)")
    page.keyboard.press("Control+Enter")
    page.get_by_text("free 49").wait_for()

    button(page, "Stop").click()
    page.get_by_text("Stopped after").wait_for()
    button(page, "Tune").click()
    page.get_by_text(re.compile(r"Tuning: \d+ of 40")).wait_for()
    (old,) = workers_of(lab.process)
    page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
    wait_until_gone([old])
    page.get_by_text("best of 1").first.wait_for()
    assert len(workers_of(lab.process)) == 1


def test_a_restart_during_a_sweep_blames_no_trial_and_leaves_no_worker(
    run_notebook, lab, workers_of, wait_until_gone, tmp_path
):
    page = run_notebook(LIVE % f", out='{tmp_path}/run.jsonl'")
    button(page, "Sweep").click()
    page.get_by_text(SWEEPING).wait_for()
    left = workers_of(lab.process)
    assert left
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    wait_until_gone(left)
    assert set(labkit.load(tmp_path / "run.jsonl").frame["status"]) == {"ok"}


def test_each_step_of_a_slider_is_drawn(run_notebook):
    """The delay is reported, and not judged: run with -rP to read it."""
    page = run_notebook(RECORDED)
    seen, delays = [shown(page)], []
    for key in ["ArrowRight"] * 5 + ["ArrowLeft"] * 5 + ["ArrowRight"] * 5:
        time.sleep(0.6)
        settled(page).evaluate(DELAY)
        slider(page, "bz").press(key)
        delays.append(page.evaluate("window.delay"))
        seen.append(shown(page))
        assert seen[-1]["sliders"] != seen[-2]["sliders"]
    print(
        f"slider to picture: median {statistics.median(delays):.0f} ms, most {max(delays):.0f} ms"
    )


def test_a_figure_is_interactive_at_once_and_outlasts_a_resize(run_notebook):
    page = run_notebook("from labkit.workloads.overview import overview\noverview()")
    legend = page.locator(".js-plotly-plot .legendtext", has_text="sincos").first
    legend.wait_for()
    page.set_viewport_size({"width": 800, "height": 900})
    page.wait_for_function("document.querySelector('.js-plotly-plot .main-svg').clientWidth < 800")
    assert legend.is_visible()


def test_labkit_is_on_the_path_of_a_terminal(run_notebook, lab):
    page = run_notebook("1")
    page.evaluate(
        "async () => { window.shell = await jupyterapp.serviceManager.terminals.startNew() }"
    )
    page.wait_for_function("shell.connectionStatus == 'connected'")
    page.evaluate("""() => {
        shell.messageReceived.connect((_, {content}) => (window.heard += content));
        shell.send({type: 'stdin', content: ['labkit --help; echo status=$?\\r']});
    }""")
    page.wait_for_function("/status=\\d/.test(window.heard)")
    assert "status=0" in page.evaluate("heard")


def test_lessons_run_as_an_app_that_asks_for_no_editing(serve, page, monkeypatch):
    def voila(folder, port):
        copy_notebooks(folder)
        return ["voila", folder, "--no-browser", "--Voila.ip=127.0.0.1", f"--port={port}"]

    monkeypatch.chdir(Path(__file__).parents[2])  # for voila.json
    app = f"{serve(voila).url}/voila/render"
    page.goto(f"{app}/11-overview.ipynb", wait_until="commit")
    page.locator(".js-plotly-plot .legendtext", has_text="sincos").first.wait_for()
    page.get_by_text("from labkit.workloads.overview import").wait_for()
    assert not page.get_by_text("for your own machine's ceilings").count()

    page.goto(f"{app}/00-start-here.ipynb", wait_until="commit")
    first = shown(page)
    slider(page, "bz").press("ArrowRight")
    assert shown(page)["sliders"] != first["sliders"]
    assert not button(page, "Save results").count()


def test_a_long_figure_stays_in_its_card(run_notebook):
    page = run_notebook("import labkit\nlabkit.panel(labkit.recorded('custom-matmul-blocked'))")
    figures = settled(page).locator(".lk-figure")
    assert any(re.match(r"\d{3},\d{3} ", text) for text in figures.all_text_contents())
    assert figures.evaluate_all("all => all.every(each => each.scrollWidth <= each.clientWidth)")
