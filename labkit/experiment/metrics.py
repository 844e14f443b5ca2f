"""What a trial can measure."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    """Something that a trial measures. Its `direction`, min or max, says which is better."""

    unit: str
    direction: str | None  # min or max, whichever is better; None if neither is
    description: str = ""


METRICS = {
    "time": Metric("ms", "min", "median time of one run"),
    "gflops": Metric("GFLOP/s", "max", "floating-point operations a second"),
    "sm_efficiency": Metric("%", "max", "share of time that an SM has a warp active"),
    "bandwidth": Metric("GB/s", "max", "bytes that the work must move, a second"),
    "rate": Metric("/s", "max", "the work in its own unit, a second"),
    "occupancy": Metric("%", "max", "theoretical occupancy: warps that fit on an SM"),
    "achieved_occupancy": Metric("%", "max", "warps resident on an active SM, by the counter"),
    "energy": Metric("J", "min", "the board's energy for one run"),
    "power": Metric("W", "min", "the board's power while the run repeats"),
    "gflops_per_watt": Metric("GFLOPS/W", "max", "operations for each joule"),
    "registers": Metric("", "min", "registers a thread"),
    "spill_bytes": Metric("B", "min", "bytes a thread that spill from registers"),
    "shared_bytes": Metric("B", "min", "shared memory a block"),
    "time_spread": Metric("%", "min", "interquartile range of the repeats, over their median"),
    "repeats": Metric("", None, "timed runs"),
    "launch_time": Metric("ms", "min", "the host's time to queue one run"),
    "compile_time": Metric("ms", "min", "time that this trial spent compiling"),
    "transfer_time": Metric("ms", "min", "time that this trial spent sending its inputs"),
}
