from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import labkit
from labkit.api.reporting import report
from labkit.experiment import METRICS, DeviceRecord, Header, Results
from labkit.search.objective import Objective
from labkit.search.tuned import judge
from labkit.ui.search import best_so_far

TAG, CLOSING = "<img src=x>", "</script><img src=y>"


def marked_up():
    rows = [(a, b, 1 + a + (b == CLOSING)) for a in range(20) for b in (CLOSING, "$x$")]
    frame = pd.DataFrame(rows, columns=[TAG, "=1+1", "time"]).astype({"time": float})
    frame = frame.assign(status=["crashed"] + ["ok"] * 39, message=TAG)
    return Results(
        Header(TAG, (TAG, "=1+1"), METRICS, DeviceRecord(TAG), sources={TAG: TAG}), frame
    )


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    path, results = tmp_path_factory.mktemp("report") / "report.html", marked_up()
    report([results, labkit.tune(results, budget=9)], path)
    return path


def test_a_report_has_its_parts_and_none_of_the_users_tags(page):
    body = page.read_text(encoding="utf-8").partition("<body>")[2]
    assert "<img" not in body
    for words in ("&lt;img src=x&gt; explains", "39 ok, 1 crashed", "Searches of", "0 slower"):
        assert words in body


@pytest.mark.browser
def test_a_browser_draws_it_offline_and_shows_names_as_text(browser, page):
    with browser.new_context(offline=True) as context:
        tab, asked, errors = context.new_page(), [], []
        tab.on("request", lambda request: asked.append(request.url))
        tab.on("pageerror", errors.append)
        tab.goto(page.as_uri(), timeout=120_000)
        tab.wait_for_selector(".hm image", timeout=120_000)
        assert TAG in tab.locator(".xtitle").all_text_contents()
        assert CLOSING in tab.locator(".ytick").all_text_contents()
        assert (tab.locator("img").count(), errors) == (0, [])
        assert [url for url in asked if not url.startswith(("data:", "blob:"))] == [page.as_uri()]


@pytest.mark.parametrize("status", ["ok", "crashed"])
@pytest.mark.parametrize("rows", [0, 1])
def test_next_to_nothing_still_makes_a_report(tmp_path, rows, status):
    frame = pd.DataFrame({"x": [1], "status": status, "time": 1.0 if status == "ok" else np.nan})
    header = Header("k", ("x",), METRICS, DeviceRecord(""))
    report(Results(header, frame.assign(strategy="guided", seed=0)[:rows]), tmp_path / "r.html")
    expected = f"Trials: 1 {status}." if rows else "Trials: none."
    assert expected in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_a_curve_is_the_median_of_the_seeds_best_so_far():
    header, objective = marked_up().header, Objective("time", "ms", "min")

    def run(*times):
        frame = pd.DataFrame({"x": range(len(times)), "time": times})
        return judge(Results(replace(header, parameters=("x",)), frame), objective, "mine")

    figure = best_so_far([run(np.nan, 9, 1), run(np.nan, 4, 5), run(7, 2)])
    np.testing.assert_array_equal(figure.data[-1].y, [np.nan, 4, 2])
