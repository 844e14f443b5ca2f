"""sm_efficiency predicted from a launch's shape and the device's limits, never from its time."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labkit.experiment import METRICS, Header, Results

Floats = NDArray[np.float64]

DISPATCH_US = 0.0006  # between the starts of two blocks, over the whole GPU


@dataclass(frozen=True)
class Launches:
    """Each array has an entry for each launch, which is NaN where it is not known."""

    multiprocessors: int
    blocks: Floats
    warps: Floats  # in a block
    resident: Floats  # blocks that fit on an SM at once
    most_warps: int  # that an SM holds
    bytes: Floats  # as the experiment counts them
    flops: Floats

    @classmethod
    def of(cls, frame: pd.DataFrame, header: Header) -> "Launches | None":
        limits = header.device.limits
        if not (limits and limits.warp_size and limits.max_threads_per_sm):
            return None
        if not {"blocks", "threads_per_block", "occupancy"} <= set(frame):
            return None
        known = frame.reindex(columns=["time", "bandwidth", "gflops"]).astype(float)
        blocks, threads, occupancy = frame[["blocks", "threads_per_block", "occupancy"]].T.to_numpy(
            float
        )
        warps, most = (
            np.ceil(threads / limits.warp_size),
            limits.max_threads_per_sm // limits.warp_size,
        )
        resident = np.maximum(np.rint(occupancy / 100 * most / warps), 1)
        # A rate is the counted work over the time, so the time cancels.
        nbytes, flops = (
            (known[n] * known["time"] * 1e6).to_numpy() for n in ("bandwidth", "gflops")
        )
        return cls(limits.multiprocessors, blocks, warps, resident, most, nbytes, flops)

    @property
    def per_sm(self) -> Floats:
        return self.blocks / self.multiprocessors

    @property
    def waves(self) -> Floats:
        return self.per_sm / self.resident

    @property
    def balance(self) -> Floats:
        """The launch lasts as long as the SM that was dealt the most blocks."""
        return self.per_sm / np.ceil(self.per_sm)


def modelled(results: Results) -> Results | None:
    """The same rows, with the model's sm_efficiency. None where their launches are not known."""
    header, frame = results.header, results.frame
    if not (launches := Launches.of(frame, header)):
        return None
    predicted = np.where(launches.waves > 0, 100 * launches.balance, np.nan)
    kept = frame[[*header.parameters, *results.derived, "status", "message"]]
    about = replace(
        header,
        origin="modelled",
        metrics={"sm_efficiency": METRICS["sm_efficiency"]},
        shown=("sm_efficiency",),
        missing={},
    )
    return Results(about, kept.assign(sm_efficiency=predicted))
