import numpy as np
import pandas as pd
import pytest

from labkit.analysis.scaling import fit_scaling, scaling_table
from labkit.errors import LabError
from labkit.experiment import DeviceRecord, Header, Results


def results(devices, shared=0, n=1):
    """A law with a known best count: time = 960 / P + 40 + 5 + 3 P."""
    count = np.array(devices)
    frame = pd.DataFrame(
        {"n": n, "devices": count, "kernel_time": 960 / count + 40, "exchange_time": 3.0 * count}
    ).assign(host_time=5.0, shared=shared)
    frame["time"] = frame["kernel_time"] + frame["exchange_time"] + frame["host_time"]
    return Results(Header("law", ("n", "devices"), {}, DeviceRecord("paper")), frame)


def test_speed_up_and_efficiency_are_against_one_device():
    table = scaling_table(results([4, 1]))
    assert table["speed_up"].tolist() == pytest.approx([1, 1008 / 297])
    assert table["efficiency"][4] == pytest.approx(1008 / 297 / 4)


@pytest.mark.parametrize("measured", [[1, 2], [1, 2, 3, 4]])
def test_the_model_recovers_the_law_and_says_that_it_is_a_model(measured):
    predicted = fit_scaling(scaling_table(results(measured))).predict(range(1, 65))
    assert predicted["time"][64] == pytest.approx(15 + 45 + 192)
    assert predicted["speed_up"].idxmax() == 18
    assert set(predicted["origin"]) == {"modelled"}


def test_shared_hardware_claims_no_speed_up_and_feeds_no_model():
    table = scaling_table(results([1, 2, 3], shared=[0, 1, 1]))
    assert table["speed_up"].isna().tolist() == [False, True, True]
    assert fit_scaling(table) is None


@pytest.mark.parametrize(
    ("given", "message"),
    [(results([2, 4]), "against devices=1"), (results([1, 2], n=[1, 2]), "differ in n")],
)
def test_unlike_trials_are_not_compared(given, message):
    with pytest.raises(LabError, match=message):
        scaling_table(given)
