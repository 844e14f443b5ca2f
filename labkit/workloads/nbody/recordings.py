"""The N-body runs that ship in data/."""

from labkit.experiment import Results, Settings
from labkit.experiment.recording import Recording
from labkit.workloads.nbody.experiment import ForceExperiment, RunExperiment
from labkit.workloads.nbody.problem import PRECISIONS

_USUAL = {"group": 128, "targets": 4, "unroll": 4}
_COUNTS = [2**power for power in range(8, 19)]


def _usual_launches(results: Results) -> list[dict[str, object]]:
    chosen = results.select({**_USUAL, "precision": "double-single", "backend": "cuda"})
    return [dict(trial.config) for trial in chosen.trials() if trial.config["force"] == "jerk"]


RECORDINGS = (
    Recording(
        "nbody-force",
        "The force kernel over launch shapes, N, precision and back end",
        ForceExperiment(),
        [
            {"n": 2**16, "unroll": [1, 4]},
            {"n": _COUNTS, "precision": PRECISIONS, **_USUAL},
            {"n": _COUNTS, "backend": "opencl", **_USUAL},
            {"n": _COUNTS, "precision": "single", "force": "acceleration", **_USUAL},
        ],
        timelines=_usual_launches,
        settings=Settings(repeats=3),
    ),
    Recording(
        "nbody-run-gpu",
        "Whole integrations on one GPU, and on ranks that share it",
        RunExperiment(),
        [
            {"n": _COUNTS[2:-1], "devices": 1},
            {"n": 2**15, "over": "ranks", "devices": [1, 2]},
        ],
        settings=Settings(repeats=1),
    ),
    Recording(
        "nbody-run-cpu",
        "Whole integrations on one to eight CPU cores, as devices and as ranks",
        RunExperiment(),
        [{"n": 2**14, "until": 2**-6, "over": ["devices", "ranks"], "devices": [1, 2, 3, 4, 6, 8]}],
        settings=Settings(repeats=1),
        device="cpu",
    ),
)
