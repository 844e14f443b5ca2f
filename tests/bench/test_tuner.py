import pytest

import labkit
from labkit.bench import tuner


@pytest.mark.slow
@pytest.mark.parametrize(("gpu", "rival"), [("A100", 0.773), ("MI250X", 0.658)])
def test_the_default_beats_kernel_tuners_best_at_fifty_evaluations(shared, gpu, rival):
    results = labkit.load(shared / "tuning" / f"convolution_{gpu}.ktcache.json.gz")
    contest = tuner.Contest(results)
    alone, batched = (contest.ours("guided", [50], width) for width in (1, 15))
    assert alone[50] > rival
    assert batched[50] >= alone[50] - 0.02
    assert batched["batches"] < 10


def test_both_sides_find_the_optimum_when_given_the_whole_space(monkeypatch):
    pytest.importorskip("kernel_tuner", reason="needs the peers extra")
    monkeypatch.setattr(tuner, "SEEDS", range(3))
    contest = tuner.Contest(results := labkit.recorded("custom-transpose"))
    whole = len(results)
    assert contest.theirs("random_sample", whole) == contest.ours("random", [whole])[whole] == 1
    assert contest.theirs("random_sample", 1) < 1
