import math

import pytest

from labkit.rounding import ceil_div
from labkit.workloads.lu.cpu.program import (
    COLUMN_KINDS,
    PANEL_KINDS,
    count_calls,
    lu_program,
    panel_program,
)
from labkit.workloads.lu.gpu.program import gpu_program
from labkit.workloads.lu.settings import VARIANTS, choose


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("nt", "nb", "ib", "batch"), [(3, 4, 2, 1), (7, 10, 3, 3), (9, 8, 8, 12)])
def test_panel_tasks_follow_the_formulas(variant, nt, nb, ib, batch):
    program = lu_program(nt * nb, choose(nt * nb, variant, nb, ib))
    counts = program.graph(dict.fromkeys(COLUMN_KINDS, batch)).counts()
    batches = sum(math.ceil(m / batch) for m in range(1, nt + 1))
    expected = {
        "nopiv": nt * (nt + 1) // 2,
        "nopivpercolumn": nb * batches,
        "ppivpercolumn": (nb + 1) * batches,
        "ppivblocked": (nb + 1) * batches + nt * (math.ceil(nb / ib) - 1),
    }
    assert sum(counts[kind] for kind in PANEL_KINDS) == expected[variant]
    assert len(program.graph()) <= count_calls(nt * nb, variant, nb) < 2 * len(program.graph())


def test_three_tiles_without_pivoting_make_the_talks_14_tasks():
    assert len(lu_program(12, choose(12, "nopiv", 4)).graph()) == 14


@pytest.mark.slow
def test_the_talks_counts_at_115200_are_reproduced():
    """A panel at a time, since the whole graph takes gigabytes."""
    per_column = batched = 0
    for rows in range(1, 201):
        graph = panel_program(rows * 576, 576, choose(115_200, "ppivpercolumn", 576)).graph()
        below_diagonal = graph.calls[:, 2] > 0
        per_column += below_diagonal.sum()
        blocked = panel_program(rows * 576, 576, choose(115_200, "ppivblocked", 576))
        batched += blocked.graph({"pivot": 12}).counts()["pivot"]
    assert per_column == pytest.approx(11_482_299, rel=1e-4)
    assert batched == pytest.approx(1_020_100, rel=1e-4)


def test_on_a_gpu_the_next_panel_does_not_wait_for_the_bulk_of_the_update():
    graph = gpu_program(50, 10, pivoting=True).graph({"update": 5})
    first = [(graph.kinds[kind], k, j) for kind, k, j, _ in graph.calls[graph.first_call[:-1]]]
    (awaited,) = graph.awaited(first.index(("panel", 1, 0)))
    assert first[awaited] == ("update", 0, 1)
    bulk = first.index(("update", 0, 2))
    assert graph.first_call[bulk + 1] - graph.first_call[bulk] == 3
    assert graph.priority[bulk] < graph.priority[awaited]


@pytest.mark.parametrize(
    ("n", "tile"), [(10, 10), (45, 10), (24_000, 1000), (33_000, 1024), (33_000, 2048)]
)
def test_on_a_gpu_each_column_gets_every_update_once_and_later_columns_give_way(n, tile):
    count = ceil_div(n, tile)
    graph = gpu_program(n, tile, pivoting=True).graph({})
    priorities = {
        (k, j): priority
        for (kind, k, j, _), priority in zip(graph.calls.tolist(), graph.priority, strict=True)
        if graph.kinds[kind] == "update"
    }
    assert sorted(priorities) == [(k, j) for k in range(count) for j in range(k + 1, count)]
    assert graph.counts()["update"] == len(priorities)
    first = [priorities[0, j] for j in range(1, count)]
    assert first == sorted(first, reverse=True)
    assert len(set(first)) == (4 if count >= 24 else min(count - 1, 2))
