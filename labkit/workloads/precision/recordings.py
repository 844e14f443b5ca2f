"""The precision run that ships in data/."""

from labkit.experiment.recording import Recording
from labkit.workloads.precision.experiment import PrecisionExperiment

RECORDINGS = (
    Recording(
        "precision-gpu",
        "Four operations in four precisions",
        PrecisionExperiment(),
        [{"chains": [1, 4]}, {"backend": "opencl", "operation": "add"}],
    ),
)
