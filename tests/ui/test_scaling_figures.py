import numpy as np
import pandas as pd
import pytest

from labkit.experiment import DeviceRecord, Header, Results
from labkit.ui.scaling import speed_up, time_split


@pytest.fixture
def results():
    """time = 96 / P + 4, on hardware for two devices."""
    frame = pd.DataFrame({"over": 3 * ["devices"] + 3 * ["ranks"], "devices": 2 * [1, 2, 4]})
    frame = frame.assign(kernel_time=96 / frame["devices"], exchange_time=1.0, host_time=3.0)
    frame = frame.assign(time=frame["kernel_time"] + 4, shared=frame["devices"] > 2)
    return Results(Header("law", ("over", "devices"), {}, DeviceRecord("paper")), frame)


def test_the_model_is_labelled_and_shared_hardware_has_no_speed_up(results):
    figure = speed_up(results, modelled_to=16)
    lines = {trace.name: trace.y for trace in figure.select_traces(col=1)}
    np.testing.assert_allclose(lines["MPI ranks, recorded"], [1, 100 / 52, np.nan])
    assert lines["one process, modelled"][-1] == pytest.approx(10)
    assert figure.layout.title.subtitle.text.endswith("shared hardware: 4")


def test_the_bars_sum_to_the_time_and_mark_shared_hardware(results):
    bars = list(time_split(results).select_traces(col=2))
    assert sum(bar.y for bar in bars).tolist() == [100, 52, 28]
    assert bars[0].x == ("1", "2", "4*")
