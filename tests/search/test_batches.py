"""What a search tells the builders and the timer, on a pretend device."""

from itertools import islice

import pytest

SPACE = {"x": range(1, 21), "y": range(1, 21)}


def bowl(x, y, n):
    return 1 + (x - 13) ** 2 + (y - 5) ** 2


@pytest.mark.parametrize(
    ("strategy", "most"),
    [
        ("brute_force", 1),
        ("random", 1),
        ("guided", 10),
        ("opentuner", 12),
    ],
)
@pytest.mark.slow
def test_all_is_announced_in_few_batches_before_it_is_measured(pretend, strategy, most):
    if strategy == "opentuner":
        pytest.importorskip("sqlalchemy", reason="needs the opentuner extra")
    store = pretend(bowl, width=15, **SPACE)
    measured = store.tune(strategy, budget=50).path[["x", "y"]].to_dict("records")
    batches = {start: configs for start, configs in store.announced if start < 50}
    assert len(batches) <= most
    for start, end in zip(batches, [*batches, 50][1:], strict=True):
        assert measured[start:end] == batches[start][: end - start]
        assert start + len(batches[start]) <= 50
    assert store.announced[-1][1] == []


@pytest.mark.parametrize("stop", [3, 12, 29])
@pytest.mark.slow
def test_a_run_stopped_within_a_batch_goes_on_as_if_it_was_not(pretend, stop):
    whole, halted = (pretend(bowl, width=15, **SPACE) for _ in "ab")
    list(islice(halted.search("guided", budget=40), stop))
    paths = (store.tune("guided", budget=40).path[["x", "y"]] for store in (whole, halted))
    assert next(paths).equals(next(paths))


def test_one_far_behind_the_fastest_of_its_size_is_not_repeated(pretend):
    store = pretend(lambda size, x, n: size * [5, 3, 9][x], size=[1, 10], x=range(3))
    store.tune()
    assert store.limits_ms == [None, 100, 60, *[None] * 5, None, 10, 6, *[None] * 5]


def test_a_search_for_the_slowest_repeats_all(pretend):
    store = pretend(lambda x, n: 1 + x)
    assert store.tune(direction="max").best == {"x": 7}
    assert not any(store.limits_ms)
