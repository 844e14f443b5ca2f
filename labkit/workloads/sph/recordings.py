"""The SPH runs that ship in data/."""

from labkit.experiment import Settings
from labkit.experiment.recording import Recording
from labkit.workloads.sph.experiment import SphExperiment

_TALK = {"over": "devices", "devices": [1, 2, 4, 8], "neighbours": 58}

RECORDINGS = (
    Recording(
        "sph-gpu",
        "A white-dwarf step over neighbours, work-group size and N",
        SphExperiment(),
        [{}, {"n": [2**power for power in range(17, 23)], "neighbours": 58, "block": 128}],
        settings=Settings(repeats=3),
    ),
    Recording(
        "sph-table-cpu",
        "The talk's table, with CPU cores for devices",
        SphExperiment(),
        [{"n": [2**12, 2**15, 2**19, 2**20], "block": 1, **_TALK}],
        device="cpu",
    ),
)
