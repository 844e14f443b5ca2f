"""The panel in real JupyterLab."""

import re
import statistics
import time

import pytest

from labkit.cli.lab import copy_notebooks

pytestmark = pytest.mark.browser

RECORDED = "import labkit\nlabkit.panel('sincos', {'size': 320, 'loops': 1}, source='recorded')"
LIVE = (
    "import labkit\npanel = labkit.panel('sincos', {'size': 64}, device='cpu', fold='best')\npanel"
)
CELLS = "JSON.stringify(document.querySelector('.labkit-panel .js-plotly-plot')?.data?.[1].z)"
# From the key going down to the frame after Plotly has drawn.
DELAY = """() => { window.delay = new Promise(resolve => {
    const plot = document.querySelector('.labkit-panel .js-plotly-plot');
    document.addEventListener('keydown', () => {
        const start = performance.now();
        plot.once('plotly_afterplot', () =>
            requestAnimationFrame(() => resolve(performance.now() - start)));
    }, {once: true, capture: true});
}) }"""


def handle(page, name):
    label = page.locator("label", has_text=re.compile(f"^{name}$"))
    return page.locator(".widget-slider", has=label).locator(".noUi-handle")


def changed_cells(page, before):
    page.wait_for_function(f"before => {CELLS} && {CELLS} != before", arg=before)
    return page.evaluate(CELLS)


def workers(lab):
    return [p for p in lab.process.children(recursive=True) if "worker" in " ".join(p.cmdline())]


def test_a_slider_changes_the_heatmap_a_click_opens_the_detail_and_a_reload_keeps_both(
    run_notebook,
):
    page = run_notebook(RECORDED)
    first = changed_cells(page, None)
    handle(page, "bz").press("ArrowRight")
    second = changed_cells(page, first)

    frame = page.locator(".labkit-panel .scatterlayer .js-line").first.bounding_box()
    page.mouse.click(frame["x"] + frame["width"] / 2, frame["y"] + frame["height"] / 2)
    page.locator(".labkit-detail pre.launch", has_text="one_loop[").wait_for()
    page.locator(".labkit-detail .gtitle", has_text="blocks on 132 SMs").wait_for()

    page.evaluate("jupyterapp.commands.execute('docmanager:save')")
    page.reload()
    assert changed_cells(page, None) == second
    page.locator(".labkit-detail pre.launch").wait_for()
    assert not page.locator(".labkit-error").count()


def test_a_sweep_fills_in_stop_stops_and_a_restart_leaves_no_worker(
    run_notebook, lab, wait_until_gone
):
    page = run_notebook(LIVE, "print('free', 6 * 7)")
    page.get_by_text("At the sliders:").wait_for()
    first = changed_cells(page, None)
    page.get_by_role("button", name="Sweep", exact=True).click()
    page.get_by_text(re.compile(r"Sweeping: \d+ of 3,730, .* left")).wait_for()
    changed_cells(page, first)

    page.locator(".jp-CodeCell .cm-content").nth(1).fill("print('free', 7 * 7)")
    page.keyboard.press("Control+Enter")
    page.get_by_text("free 49").wait_for()

    page.get_by_role("button", name="Stop", exact=True).click()
    page.get_by_text("Stopped after").wait_for()
    page.locator("button:disabled", has_text="Stop").wait_for()
    stopped = page.evaluate(CELLS)
    time.sleep(2)
    assert page.evaluate(CELLS) == stopped

    handle(page, "loops").press("ArrowLeft")
    changed_cells(page, stopped)
    page.get_by_text("At the sliders:").wait_for()
    left = workers(lab)
    assert left
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    wait_until_gone(left)


def test_each_step_of_a_slider_is_drawn(run_notebook):
    """The delay is reported, and not judged: run with -rP to read it."""
    page = run_notebook(RECORDED)
    seen, delays = [changed_cells(page, None)], []
    for key in ["ArrowRight"] * 5 + ["ArrowLeft"] * 5 + ["ArrowRight"] * 5:
        time.sleep(0.6)
        page.evaluate(DELAY)
        handle(page, "bz").press(key)
        delays.append(page.evaluate("window.delay"))
        seen.append(changed_cells(page, seen[-1]))
    assert seen[10] == seen[0]
    print(
        f"slider to picture: median {statistics.median(delays):.0f} ms, most {max(delays):.0f} ms"
    )


def test_a_figure_is_interactive_before_the_mouse_reaches_it(run_notebook):
    page = run_notebook("from labkit.workloads.overview import overview\noverview()")
    page.locator(".js-plotly-plot .legendtext", has_text="sincos").first.wait_for()


def test_lessons_run_as_an_app(serve, page):
    def voila(folder, port):
        copy_notebooks(folder)
        return ["voila", folder, "--no-browser", "--Voila.ip=127.0.0.1", f"--port={port}"]

    app = f"{serve(voila).url}/voila/render"
    page.goto(f"{app}/00-start-here.ipynb", wait_until="commit")
    first = changed_cells(page, None)
    handle(page, "bz").first.press("ArrowRight")
    assert changed_cells(page, first) != first
    assert not page.get_by_text("import labkit").count()

    page.goto(f"{app}/11-overview.ipynb", wait_until="commit")
    page.locator(".js-plotly-plot .legendtext", has_text="sincos").first.wait_for()
