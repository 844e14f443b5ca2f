"""A model of LU's time on a grid of ranks, fitted to `lu-grid`, that reaches past its trials.

Its terms are those of HPL's own analysis (netlib.org/benchmark/hpl/scalability.html): arithmetic
that all ranks share, work and traffic on panels and rows, and a latency for every pivot.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from labkit.errors import LabError
from labkit.experiment import Results
from labkit.workloads.lu.grid import squarest
from labkit.workloads.lu.matrices import flops


def _terms(n: int, ranks: int) -> tuple[float, float, float]:
    p, q = squarest(ranks)
    return n**3 / ranks, n**2 * (3 * p + q) / ranks, n * np.log2(p)


def project(results: Results, n: int, ranks: Sequence[int]) -> pd.DataFrame:
    """The modelled `time` in ms and `gflops` for each count, and the fit's worst `error` in %."""
    frame = results.frame[results.frame["status"] == "ok"]
    if "ranks" not in frame or frame["ranks"].nunique() < 3 or frame["ranks"].max() < 4:
        raise LabError(
            "a projection needs trials of lu-grid on three counts of ranks, up to 4 or more."
        )
    # Weighted so that each trial's relative error matters alike.
    terms = np.array([*map(_terms, frame["n"], frame["ranks"])]) / frame[["time"]].to_numpy()
    scales = terms.max(axis=0)
    weights = nnls(terms / scales, np.ones(len(frame)))[0] / scales
    time = np.array([_terms(n, count) for count in ranks]) @ weights
    columns = {"time": time, "gflops": flops(n) / time / 1e6}
    table = pd.DataFrame(columns, pd.Index(ranks, name="ranks"))
    return table.assign(error=100 * np.abs(terms @ weights - 1).max(), origin="modelled")
