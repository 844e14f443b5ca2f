import numpy as np
import pandas as pd
import pytest

import labkit
from labkit import LabError
from labkit.workloads import lu
from labkit.workloads.lu import figures
from labkit.workloads.lu.scaling import project


def trace(**options):
    return lu.factor(np.random.default_rng(0).normal(size=(12, 12)), tile=4, **options).trace


def test_the_drawn_graph_has_every_task_and_its_longest_chain():
    figure = figures.task_graph(trace(variant="nopiv").graph)
    assert figure.layout.title.text == "14 tasks, whose longest chain is 7"
    names = [each.name for each in figure.data[1:]]
    assert names == ["getrf (3)", "panel_trsm (3)", "trsm (3)", "gemm (5)"]


def test_a_timeline_covers_the_time_spent_in_tasks():
    run = trace(workers=2)
    figure = figures.timelines({"<b>": run}, "")
    corners = np.concatenate([each.x for each in figure.data]).reshape(-1, 6)
    assert (corners[:, 1] - corners[:, 0]).sum() == pytest.approx((run.end - run.start).sum() * 1e3)
    assert figure.layout.annotations[0].text.startswith("&lt;b&gt;")


def test_task_sizes_count_every_panel_task():
    assert sum(figures.task_sizes({"a": trace(batch=1)}, "").data[0].y) == 5 * 6


def test_recordings_are_drawn_with_a_line_for_each_series():
    overhead = labkit.recorded("lu-overhead")
    assert len(figures.overhead(overhead).data) == 3 * 2
    speeds = figures.speeds(labkit.recorded("lu-dask").select({"n": 512}))
    assert len(speeds.data) == 5
    with pytest.raises(LabError, match="needs good trials"):
        figures.speeds(overhead)


def test_the_projection_recovers_a_known_law():
    def law(n, p, q):
        terms = 0.01 * n**3 / (p * q) + 2 * n**2 * (3 * p + q) / (p * q) + 3000 * n * np.log2(p)
        return (2 / 3 * n**3 + 1.5 * n**2) / terms

    grids = [(1, 1), (1, 2), (2, 2), (4, 4)]
    rows = [(p * q, n, law(n, p, q)) for p, q in grids for n in (1000, 3000)]
    runs = pd.DataFrame(rows, columns=["ranks", "n", "gflops"])
    assert project(runs, 50_000, [128]).gflops[128] == pytest.approx(law(50_000, 8, 16))
    assert figures.scaling(runs, "", 50_000).data[-1].y[7] == pytest.approx(law(50_000, 8, 16))
    with pytest.raises(LabError, match="three counts"):
        project(runs[runs.ranks < 4], 50_000, [128])
