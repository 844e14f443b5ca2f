import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import labkit
from labkit.analysis.variance import Target
from labkit.experiment import METRICS, DeviceRecord, Header, Results
from labkit.search.grid import Axis

SPACE = {"bx": [1, 2, 4, 8, 16, 32], "by": [1, 2, 4, 8, 16], "unroll": range(1, 11), "mode": "ab"}
CONFIGS = pd.DataFrame(itertools.product(*SPACE.values()), columns=list(SPACE))


def planted(effect, noise=0.1, configs=CONFIGS, seed=0):
    time = 10 + effect + np.random.default_rng(seed).normal(0, noise, len(configs))
    header = Header("planted", tuple(configs), METRICS, DeviceRecord("paper"))
    return Results(header, configs.assign(time=time))


def shares(explanation):
    return {factor.name: factor.share for factor in explanation.factors}


def test_shares_are_those_of_the_planted_variances():
    # Variances: 1 for the mode, 8.25 / 25 for unroll, and 0.25 for the noise.
    found = labkit.explain(planted(2.0 * (CONFIGS["mode"] == "a") + CONFIGS["unroll"] / 5, 0.5))
    assert shares(found) == pytest.approx({"mode": 1 / 1.58, "unroll": 0.33 / 1.58}, abs=0.04)
    assert found.explained == pytest.approx(1.33 / 1.58, abs=0.03)
    assert found.axes == ("mode", "unroll")


def test_a_product_is_found_and_its_shape_is_dismissed():
    found = labkit.explain(planted(np.sin(np.log2(CONFIGS["bx"] * CONFIGS["by"]))))
    assert found.factors[0].name == found.axes[0] == "threads_per_block"
    assert found.factors[0].share > 0.95
    assert "The block's shape hardly matters" in str(found)


def test_a_shape_that_matters_is_not_dismissed():
    size = np.sin(np.log2(CONFIGS["bx"] * CONFIGS["by"]))
    assert "shape matters too" in str(labkit.explain(planted(2 * size + 1.5 * (CONFIGS["bx"] < 4))))


def test_an_interaction_whose_parts_explain_nothing():
    found = labkit.explain(planted(1.0 * ((CONFIGS["mode"] == "a") ^ (CONFIGS["unroll"] > 5))))
    (factor,) = found.factors
    assert set(factor.name.split(" × ")) == set(found.axes) == {"mode", "unroll"}
    assert factor.share > 0.9


def test_powers_of_two_are_named():
    found = labkit.explain(planted(-1.0 * CONFIGS["unroll"].isin([1, 2, 4, 8])))
    assert found.sentences[0].startswith("Whether unroll is a power of two explains 9")


@pytest.mark.parametrize("rows", [6, 25, 100, 600])
@pytest.mark.slow
def test_shuffled_figures_have_no_pattern(rows):
    alarms = 0
    for seed in range(15):
        draw = np.random.default_rng(seed)
        configs = CONFIGS.sample(rows, random_state=seed)
        found = labkit.explain(planted(draw.permutation(configs["bx"] ** 2), 0.1, configs, seed))
        alarms += bool(found.factors)
        assert found.factors or "o pattern" in found.sentences[0]
    assert alarms == 0


def test_repeats_of_noise_do_not_predict_each_other():
    once = planted(0, 1)
    assert not labkit.explain(Results(once.header, pd.concat([once.frame] * 3))).factors


def test_failures_are_left_out_and_counted():
    results = planted(CONFIGS["unroll"])
    frame = results.frame.assign(status=np.where(CONFIGS["bx"] == 1, "wrong", "ok"))
    frame.loc[frame["bx"] == 1, "time"] = 1e-3
    found = labkit.explain(Results(results.header, frame))
    assert found.factors[0].name == "unroll"
    assert "bx" not in shares(found)
    assert "100 of the 600 trials failed" in str(found)


def test_one_that_failed_once_makes_no_pattern_and_is_not_the_fastest():
    frame = pd.DataFrame({"x": [0] * 6 + [1] * 6, "time": [1.0] * 6 + [9.0] * 6})
    frame = frame.assign(sm_efficiency=frame["time"], status=["wrong"] + ["ok"] * 11)
    found = labkit.explain(Results(Header("k", ("x",), METRICS, DeviceRecord("paper")), frame))
    assert "x=0" not in str(found)
    assert "The best is x=1" in str(found)


@pytest.mark.parametrize("rows", [0, 1, 2, 600])
def test_a_constant_or_next_to_nothing_has_no_pattern(rows):
    found = labkit.explain(planted(0, 0, CONFIGS[:rows]))
    assert (found.factors, found.axes) == ([], None)


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 50)), min_size=4, max_size=30))
def test_a_share_is_what_leaving_each_row_out_gives(rows):
    words, values = pd.Series([r[0] for r in rows]), np.array([r[1] for r in rows], float)
    missed = 0
    for row, value in enumerate(values):
        others = values[(words == words[row]) & (words.index != row)]
        missed += (value - (others if len(others) else values).mean()) ** 2
    expected = 1 - missed / (values.var() * len(values)) if np.ptp(values) else 0
    assert Target(values).fit([Axis.of("w", words)]).share == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("metric", ["time", "sm_efficiency"])
@pytest.mark.parametrize(
    ("name", "size"), [("one-loop", 64), ("one-loop", 128), ("block-shapes", 320)]
)
@pytest.mark.slow
def test_in_the_one_loop_sweeps_the_blocks_size_matters_and_not_its_shape(name, size, metric):
    results = labkit.recorded(f"sincos-{name}").select({"size": size, "loops": 1})
    found = labkit.explain(results, metric=metric)
    assert found.factors[0].name == found.axes[0] == "threads_per_block"
    assert found.factors[0].share > 0.99
    assert "The block's shape hardly matters" in str(found)
    shuffled = np.random.default_rng(0).permutation(results.frame[metric])
    noise = Results(results.header, results.frame.assign(**{metric: shuffled}))
    assert not labkit.explain(noise, metric=metric).factors
