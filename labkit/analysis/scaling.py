"""Speed-up over device counts, and a model of it that reaches past the counts measured."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from labkit.errors import LabError
from labkit.experiment import Results

__all__ = ["fit_scaling", "scaling_table"]

PARTS = ("kernel_time", "exchange_time", "host_time")
_WAYS = {"devices": "one process", "ranks": "MPI ranks"}


def scaling_table(results: Results) -> pd.DataFrame:
    """A row for each device count: its time and the parts of it, speed-up and efficiency.

    Where devices shared hardware, speed-up and efficiency are missing.
    """
    frame = results.frame[results.frame["status"] == "ok"]
    if frame.empty or not {"devices", "shared", *PARTS} <= set(frame):
        raise LabError(
            "scaling needs good trials of an experiment with a devices parameter; "
            f"these results of {results.header.experiment} have none."
        )
    others = [name for name in results.header.parameters if name != "devices"]
    if mixed := [name for name in others if frame[name].nunique() > 1]:
        example = {name: frame[name].tolist()[-1] for name in mixed}
        raise LabError(
            f"these trials differ in {', '.join(mixed)} as well as in devices. "
            f"Pick one of each, as in results.select({example})."
        )
    table = frame.groupby("devices")[["time", *PARTS, "shared"]].median()
    if 1 not in table.index:
        raise LabError("speed-up is measured against devices=1, which these results lack.")
    table["shared"] = table["shared"] > 0
    table["speed_up"] = (table["time"][1] / table["time"]).mask(table["shared"])
    table["efficiency"] = table["speed_up"] / table.index
    return table


def scaling_tables(results: Results) -> dict[str, pd.DataFrame]:
    """A `scaling_table` for each way in which the work was split: in one process, or by MPI."""
    if "over" not in results.header.parameters or not len(results):
        return {"devices": scaling_table(results)}
    ways = sorted(results.frame["over"].unique())
    return {_WAYS[way]: scaling_table(results.select({"over": way})) for way in ways}


@dataclass(frozen=True)
class ScalingModel:
    """time(P) = divided / P + repeated + fixed + per_device × P, all in milliseconds.

    The first two are kernel time: what the devices share out, and what each does in full. The last
    two are transfer and host time.
    """

    divided: float
    repeated: float
    fixed: float
    per_device: float
    one_device: float  # the measured time that speed-up is taken against

    def predict(self, devices: Sequence[int]) -> pd.DataFrame:
        counts = np.asarray(devices)
        time = self.divided / counts + self.repeated + self.fixed + self.per_device * counts
        speed_up = self.one_device / time
        columns = {"time": time, "speed_up": speed_up, "efficiency": speed_up / counts}
        return pd.DataFrame(columns, pd.Index(counts, name="devices")).assign(origin="modelled")


def fit_scaling(table: pd.DataFrame) -> ScalingModel | None:
    """Fit to `scaling_table`'s counts that had their own hardware. None with fewer than two."""
    table = table[~table["shared"]]
    if len(table) < 2:
        return None
    kernels = table["kernel_time"]
    # Weighted so that each count's relative error matters alike.
    terms = np.column_stack([1 / table.index, np.ones(len(table))]) / kernels.to_numpy()[:, None]
    (divided, repeated), _ = nnls(terms, np.ones(len(table)))
    # One device exchanges nothing, so it says little about what exchanging costs.
    several = table if len(table) == 2 else table.drop(index=1)
    overhead = several["exchange_time"] + several["host_time"]
    (fixed, per_device), _ = nnls(np.column_stack([np.ones(len(several)), several.index]), overhead)
    return ScalingModel(divided, repeated, fixed, per_device, table["time"][1])
