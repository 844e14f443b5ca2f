"""What a trial costs through a Dask scheduler: `python -m labkit.bench.cluster ADDRESS [DEVICE]`.

The workers should be on this machine, so that both figures are of one device.
"""

import statistics
import sys
import time
from contextlib import closing

import numpy as np

from labkit.api.kernels import kernel
from labkit.experiment.cluster.connection import connected
from labkit.experiment.cluster.runner import Measuring, runner_for

POINTS = 200
_SOURCE = "__kernel void fill(__global int *a) { a[get_global_id(0)] = 1; }"


def built_point_ms(runner: Measuring) -> float:
    """The median wait for a small kernel's trial, once it is compiled."""
    delays = []
    for _ in range(POINTS):
        start = time.perf_counter()
        if (trial := runner.measure({"bx": 64})).status != "ok":
            sys.exit(trial.message)
        delays.append(1e3 * (time.perf_counter() - start))
    return statistics.median(delays)


def main(address: str, device: str | None = None) -> None:
    ones = np.ones(4096, np.int32)
    fill = kernel(
        _SOURCE, {"a": 0 * ones}, {"bx": [64]}, block="bx", threads=4096, reference={"a": ones}
    )
    with closing(runner_for(fill, None, device)) as runner:
        print(f"{runner.device.name}, here: {built_point_ms(runner):.1f} ms a point")
    with connected(address) as client, closing(runner_for(fill, client, device)) as runner:
        runner.measure({"bx": 64})
        ours, theirs = time.process_time(), client.run_on_scheduler(time.process_time)
        print(f"through the scheduler: {built_point_ms(runner):.1f} ms a point")
        ours, theirs = (
            time.process_time() - ours,
            client.run_on_scheduler(time.process_time) - theirs,
        )
    print(f"processor time of the scheduler: {1e3 * theirs / POINTS:.1f} ms a point")
    print(f"processor time of the client: {1e3 * ours / POINTS:.1f} ms a point")


if __name__ == "__main__":
    main(*sys.argv[1:])
