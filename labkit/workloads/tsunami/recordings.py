"""The tsunami runs that ship in data/."""

from labkit.experiment import Selection, Settings
from labkit.experiment.recording import Recording
from labkit.workloads.tsunami.experiment import Ladder, Strips

# For each size, the rows with which fused and multistep fill an H200 in whole waves.
_ROWS = {500: (4, 4), 1000: (4, 8), 2000: (16, 31), 4000: (61, 122), 10_000: (64, 257)}


def _kernel_shapes(size: int, backend: str) -> list[Selection]:
    (fused, multistep), common = _ROWS[size], {"size": size, "backend": backend, "bx": 128}
    return [
        {**common, "kernel": ["plain", "local"], "bx": 64, "by": 4},
        {**common, "kernel": "fused", "by": fused},
        {**common, "kernel": "multistep", "trip": 4, "by": multistep},
    ]


RECORDINGS = (
    Recording(
        "tsunami-sizes",
        "The talk's 300 steps from 500² to 10,000², on each kernel and back end",
        Ladder(),
        [
            *(
                shape
                for api in ("opencl", "cuda")
                for size in _ROWS
                for shape in _kernel_shapes(size, api)
            ),
            {"size": 10_000, "kernel": "multistep", "trip": 2, "bx": 128, "by": 128},
        ],
        settings=Settings(repeats=1),
    ),
    Recording(
        "tsunami-shapes",
        "Work-group shapes, for 24 steps at 4,000²",
        Ladder(),
        [{"size": 4000, "steps": 24, "kernel": ["fused", "multistep"], "trip": [1, 4]}],
        settings=Settings(repeats=3),
    ),
    Recording(
        "tsunami-strips-cpu",
        "Strips on one to eight CPU devices, in one process and as ranks",
        Strips(),
        # One count at a time, since each count of ranks starts a new worker.
        [
            {"size": [250, 1000], "steps": 24, "over": over, "devices": count}
            for over in ("devices", "ranks")
            for count in range(1, 9)
        ],
        settings=Settings(repeats=3),
        device="cpu",
    ),
)
