"""Fits the launch model to some recorded sizes, and judges it on the rest.

`python -m labkit.workloads.sincos.launch_model` prints the constants and the errors.
"""

from dataclasses import astuple

import numpy as np
import pandas as pd
from scipy.optimize import least_squares

from labkit.analysis.launch_model import FITTED, Constants, Floats, Launches, predict
from labkit.experiment import Results
from labkit.experiment.recording import shipped
from labkit.experiment.results_file import read_results

_FITTED_EVERY = 64  # the sizes that are multiples of this
_OTHERS = ("custom-transpose", "custom-stencil")


def _measured(name: str) -> Results:
    results = read_results(shipped()[name])
    return Results(results.header, results.frame.dropna(subset="sm_efficiency"))


def _sizes(fitted: bool) -> Results:
    results = _measured("sincos-sizes")
    frame = results.frame
    return Results(results.header, frame[(frame["size"] % _FITTED_EVERY == 0) == fitted])


def _launches(results: Results) -> Launches:
    launches = Launches.of(results.frame, results.header)
    assert launches
    return launches


def fit() -> Constants:
    results = _sizes(fitted=True)
    launches, measured = _launches(results), results.frame["sm_efficiency"].to_numpy()

    def misses(logs: Floats) -> Floats:
        return predict(launches, results.header.device, Constants(*np.exp(logs))) - measured

    found = least_squares(misses, np.log(astuple(FITTED)), loss="soft_l1")
    return Constants(*(float(f"{value:.2g}") for value in np.exp(found.x)))


def errors(constants: Constants = FITTED) -> pd.DataFrame:
    """Absolute errors in points, beside those of dealing equal blocks out evenly."""
    unseen = _sizes(fitted=False)
    sets = {
        "sincos, fitted sizes": _sizes(fitted=True),
        "sincos, other sizes": unseen,
        "of those, one loop": unseen.select({"loops": 1}),
        **{name: _measured(name) for name in _OTHERS},
    }
    rows = {}
    for name, results in sets.items():
        launches, measured = _launches(results), results.frame["sm_efficiency"]
        missed = (predict(launches, results.header.device, constants) - measured).abs()
        simple = (100 * launches.balance - measured).abs().mean()
        rows[name] = len(missed), missed.mean(), missed.max(), simple
    columns = ["launches", "mean", "worst", "mean by balance alone"]
    return pd.DataFrame.from_dict(rows, "index", columns=columns)


if __name__ == "__main__":
    print(constants := fit(), errors(constants).round(2).to_string(), sep="\n")
