import pytest

import labkit
from labkit.bench import tuner


@pytest.mark.parametrize(("gpu", "rival"), [("A100", 0.773), ("MI250X", 0.658)])
def test_the_default_beats_kernel_tuners_best_at_fifty_evaluations(shared, gpu, rival):
    results = labkit.load(shared / "tuning" / f"convolution_{gpu}.ktcache.json.gz")
    assert tuner.Contest(results).ours("guided", [50])[50] > rival


def test_both_sides_find_the_optimum_when_given_the_whole_space(monkeypatch):
    pytest.importorskip("kernel_tuner", reason="needs the peers extra")
    monkeypatch.setattr(tuner, "SEEDS", range(3))
    contest = tuner.Contest(results := labkit.recorded("custom-transpose"))
    whole = len(results)
    assert contest.theirs("random_sample", whole) == contest.ours("random", [whole])[whole] == 1
    assert contest.theirs("random_sample", 1) < 1
