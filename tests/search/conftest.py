import itertools

import numpy as np
import pandas as pd
import pytest

from labkit.experiment import METRICS, DeviceRecord, Header, Results


@pytest.fixture(scope="session")
def landscape():
    """Makes results in which `time` is a function of the parameters, with NaN for a failure."""

    def make(time, **parameters):
        frame = pd.DataFrame(itertools.product(*parameters.values()), columns=list(parameters))
        times = np.array([time(**config) for config in frame.to_dict("records")], float)
        status = np.where(np.isnan(times), "crashed", "ok")
        header = Header("made-up", tuple(parameters), METRICS, DeviceRecord("paper"))
        return Results(header, frame.assign(status=status, time=times, gflops=1 / times))

    return make


@pytest.fixture(scope="session")
def bowl(landscape):
    """1,600 configurations. The best is x=13 y=5 kind=b, and those with x + y > 34 fail."""

    def time(x, y, kind):
        return np.nan if x + y > 34 else 1 + (x - 13) ** 2 + (y - 5) ** 2 + 40 * (kind != "b")

    return landscape(time, x=range(1, 21), y=range(1, 21), kind="abcd")
