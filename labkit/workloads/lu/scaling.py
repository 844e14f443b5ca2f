"""A model of LU's time on a grid of ranks, that reaches past the runs that it is fitted to.

Its terms are those of HPL's own analysis (netlib.org/benchmark/hpl/scalability.html): arithmetic
that all ranks share, work and traffic on panels and rows, and a latency for every pivot.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from labkit.errors import LabError
from labkit.folders import DATA
from labkit.workloads.lu.matrices import flops
from labkit.workloads.lu.ranks.grid import squarest

__all__ = ["hpl_runs", "project"]


def _terms(n: int, ranks: int) -> tuple[float, float, float]:
    p, q = squarest(ranks)
    return n**3 / ranks, n**2 * (3 * p + q) / ranks, n * np.log2(p)


def project(runs: pd.DataFrame, n: int, ranks: Sequence[int]) -> pd.DataFrame:
    """The modelled `gflops` for each count of ranks, and the fit's worst `error` in per cent.

    `runs` has the `n`, `ranks` and `gflops` of measured runs, each on the squarest grid.
    """
    if runs["ranks"].nunique() < 3 or runs["ranks"].max() < 4:
        raise LabError("a projection needs runs on three counts of ranks, up to 4 or more.")
    # Weighted so that each run's relative error matters alike.
    nanoseconds = (runs["n"].astype(float).map(flops) / runs["gflops"]).to_numpy()
    terms = np.array([*map(_terms, runs["n"], runs["ranks"])]) / nanoseconds[:, None]
    scales = terms.max(axis=0)
    weights = nnls(terms / scales, np.ones(len(runs)))[0] / scales
    gflops = flops(n) / (np.array([_terms(n, count) for count in ranks]) @ weights)
    table = pd.DataFrame({"gflops": gflops}, pd.Index(ranks, name="ranks"))
    return table.assign(error=100 * np.abs(terms @ weights - 1).max(), origin="modelled")


def hpl_runs(path: Path = DATA / "lu-hpl-scaling.json") -> pd.DataFrame:
    """The runs in a file that `labkit hpl --json` printed: by default, the one that is shipped."""
    runs = pd.DataFrame(json.loads(path.read_bytes())["results"])
    return runs.assign(ranks=runs["p"] * runs["q"])
