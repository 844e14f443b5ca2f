"""The N-body runs that ship in data/."""

from labkit.experiment import Results, Settings
from labkit.experiment.recording import Recording
from labkit.workloads.nbody.experiment import ForceExperiment, RunExperiment
from labkit.workloads.nbody.force import GPU_TUNING, GPU_TUNING_WITHOUT_JERK

_USUAL = vars(GPU_TUNING["double-single"])
_COUNTS = [2**power for power in range(8, 19)]


def _usual_launches(results: Results) -> list[dict[str, object]]:
    chosen = results.select({**_USUAL, "n": _COUNTS[::2], "backend": "cuda"})
    return [dict(trial.config) for trial in chosen.trials()]


RECORDINGS = (
    Recording(
        "nbody-force",
        "The force kernel over launch shapes, N, precision and back end",
        ForceExperiment(),
        [
            {"n": 2**16, "group": [32, 128, 256, 512]},
            {"n": 2**16, **_USUAL, "unroll": [1, 2, 4]},
            *({"n": _COUNTS, "precision": p, **vars(shape)} for p, shape in GPU_TUNING.items()),
            {"n": _COUNTS[::2], "backend": "opencl", **_USUAL},
            {
                "n": _COUNTS[::2],
                "precision": "single",
                "force": "acceleration",
                **vars(GPU_TUNING_WITHOUT_JERK),
            },
        ],
        timelines=_usual_launches,
        settings=Settings(repeats=3),
    ),
    Recording(
        "nbody-run-cpu",
        "Whole integrations on one to eight CPU devices, in one process and as ranks",
        RunExperiment(),
        [{"n": 2**14, "until": 2**-6, "over": ["devices", "ranks"], "devices": [1, 2, 4, 6, 8]}],
        settings=Settings(repeats=1),
        device="cpu",
    ),
)
