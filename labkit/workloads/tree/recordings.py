"""The tree's runs that ship in data/."""

from labkit.experiment import Settings
from labkit.experiment.recording import Recording
from labkit.workloads.tree.experiment import TreeExperiment

_USUAL = {"leaf": 32, "group": 128}

RECORDINGS = (
    Recording(
        "tree-gpu",
        "The octree over leaf and group sizes, opening angle and N",
        TreeExperiment(),
        [
            {"leaf": [8, 16, 32, 64], "group": [1, 8, 32, 64, 128, 256]},
            {
                "theta": [n / 10 for n in range(3, 11)],
                "order": ["monopole", "quadrupole"],
                **_USUAL,
            },
            {"n": [2**power for power in range(11, 23)], **_USUAL},
        ],
        settings=Settings(repeats=3),
    ),
)
