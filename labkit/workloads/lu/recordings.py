"""The LU runs that ship in data/."""

from labkit.experiment import Settings
from labkit.experiment.recording import Recording
from labkit.tasks import RUNTIMES
from labkit.workloads.lu.experiment import (
    CpuExperiment,
    GpuExperiment,
    GridExperiment,
    OverheadExperiment,
)

_ONCE, _THRICE = Settings(repeats=1), Settings(repeats=3)
_BATCHES = [1, 2, 4, 12]


def _variants(runtime: str, tile: int, sizes: list[int]) -> list[dict[str, object]]:
    """The talk's curves: every variant unbatched, and those that pivot in batches of 12."""
    shared = {"runtime": runtime, "tile": tile, "n": sizes}
    unbatched = ["nopiv", "nopivpercolumn", "ppivpercolumn"]
    return [
        {**shared, "variant": unbatched, "batch": 1},
        {**shared, "variant": ["ppivpercolumn", "ppivblocked"], "batch": 12},
    ]


RECORDINGS = (
    Recording(
        "lu-dask",
        "Variants, tiles and batches on Dask's threads",
        CpuExperiment(),
        [
            {"runtime": "dask", "n": 1024, "tile": [64, 128, 192, 256], "batch": _BATCHES},
            *_variants("dask", 192, [512, 1024, 2048, 3072]),
        ],
        settings=_THRICE,
    ),
    Recording(
        "lu-native",
        "Variants, tiles and batches on the compiled workers",
        CpuExperiment(),
        [
            {"n": 4096, "tile": [96, 192, 384], "batch": _BATCHES},
            *_variants("native", 192, [1024, 2048, 4096]),
        ],
        settings=_ONCE,
    ),
    Recording(
        "lu-overhead",
        "Each runtime's overhead, with and without batches",
        OverheadExperiment(),
        [{"runtime": RUNTIMES}],
        settings=Settings(repeats=5),
    ),
    Recording(
        "lu-gpu",
        "Sizes and tiles on a GPU, with the panels there or on the CPU",
        GpuExperiment(),
        [
            {"n": [4096, 8192, 16_384], "tile": [256, 512, 1024]},
            {"n": 32_768, "tile": [512, 1024]},
            {"n": [4096, 8192, 16_384], "tile": 256, "panel": "cpu"},
        ],
        timelines=lambda results: [results.select({"n": 16_384, "tile": 512}).trial(0).config],
        settings=_ONCE,
    ),
    Recording(
        "lu-grid",
        "One to sixteen ranks of one machine",
        GridExperiment(),
        [{"n": [2048, 4096], "ranks": [1, 2, 4, 8, 16]}],
        settings=_ONCE,
    ),
)
