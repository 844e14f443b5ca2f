"""sm_efficiency predicted from a launch's shape and the device's limits, never from its time."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from labkit.experiment import METRICS, DeviceRecord, Header, Results

Floats = NDArray[np.float64]

DISPATCH_US = 0.0006  # between the starts of two blocks, over the whole GPU


@dataclass(frozen=True)
class Constants:
    """What a device's limits do not say. They are fitted to recordings: see docs/explaining.md."""

    sharing: float = 0.6  # an SM's time goes as this power of the blocks that it is dealt
    scatter: float = 0.068  # of a wave, lost to the slowest SM when all compete for memory
    ramp_us: float = 0.43  # to fill and to drain the GPU
    refill_us: float = 0.55  # from a block's end to the next one's start, where only one fits
    life_us: float = 3.1  # of a block, as the bound on the duration counts it
    byte_us: float = 0.006  # more, for each byte that one of its threads moves


FITTED = Constants()


@dataclass(frozen=True)
class Launches:
    """Each array has an entry for each launch, which is NaN where it is not known."""

    multiprocessors: int
    blocks: Floats
    threads: Floats  # in a block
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
        return cls(limits.multiprocessors, blocks, threads, warps, resident, most, nbytes, flops)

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


def predict(launches: Launches, device: DeviceRecord, constants: Constants = FITTED) -> Floats:
    """In percent: the product of three shares, each for one way in which SMs stand idle."""
    per_sm, waves = launches.per_sm, launches.waves
    busiest = np.ceil(per_sm)
    full = per_sm - (busiest - 1)  # the share of SMs that are dealt the most
    dealt = full + (1 - full) * ((busiest - 1) / busiest) ** constants.sharing

    cache_bytes = device.limits.cache_bytes if device.limits else 0
    competing = (launches.bytes > cache_bytes) * np.minimum(per_sm, 1) ** 2
    in_step = 1 - constants.scatter * competing / np.maximum(waves, 1)

    duration_us = _duration_us(launches, device, constants)
    refills_us = constants.refill_us * (launches.resident == 1) * (busiest - 1)
    running = duration_us / (duration_us + constants.ramp_us + refills_us)
    return 100 * dealt * in_step * running


def _duration_us(launches: Launches, device: DeviceRecord, constants: Constants) -> Floats:
    """A lower bound is enough, since it only weighs fixed costs, which matter to short launches."""
    thread_bytes = np.nan_to_num(launches.bytes) / (launches.blocks * launches.threads)
    life_us = constants.life_us + constants.byte_us * thread_bytes
    bounds = [np.ceil(launches.waves) * life_us, launches.blocks * DISPATCH_US]
    if roofs := device.ceilings:
        bounds += [
            launches.bytes / roofs.bandwidth_gbs / 1e3,
            launches.flops / roofs.single_gflops / 1e3,
        ]
    longest: Floats = np.fmax.reduce(bounds)
    return longest


def modelled(results: Results) -> Results | None:
    """The same rows, with the model's sm_efficiency. None where their launches are not known."""
    header, frame = results.header, results.frame
    if not (launches := Launches.of(frame, header)):
        return None
    # A whole solve has many launches, of many shapes.
    single = (frame["status"] == "ok") & (frame.get("timed_by") != "wall clock")
    predicted = np.where(single, predict(launches, header.device), np.nan)
    kept = frame[[*header.parameters, *results.derived, "status", "message"]]
    about = replace(
        header,
        origin="modelled",
        metrics={"sm_efficiency": METRICS["sm_efficiency"]},
        shown=("sm_efficiency",),
        missing={},
    )
    return Results(about, kept.assign(sm_efficiency=predicted))
