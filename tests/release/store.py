"""Stores one file of each kind in a folder: `python store.py FOLDER`, in a release's checkout.

The tests import it too, for the experiments whose files they resume.
"""

import sys
from pathlib import Path

import numpy as np

import labkit
from labkit.devices.source import kernel_source
from labkit.experiment import Case, Experiment, Parameter, Space
from labkit.experiment.checks import mismatch
from labkit.workloads.nbody import Hermite
from labkit.workloads.particles import plummer, write_particles
from labkit.workloads.sph import Sph, evrard
from labkit.workloads.tree import Leapfrog
from labkit.workloads.tsunami import Fault, generated_basin, simulate

SCALE = """// Doubles x.
__kernel void scale(__global const float *x, __global float *y, int n) {
    int i = get_global_id(0);
    if (i < n) y[i] = 2 * x[i];
}"""


def own_kernel(source=SCALE):
    x = np.arange(1000, dtype=np.float32)
    return labkit.kernel(
        source,
        {"x": x, "y": np.zeros_like(x), "n": len(x)},
        {"bx": [8, 16, 32, 64]},
        block="bx",
        grid=lambda bx: 1000 // bx + 1,
        reference={"y": 2 * x},
    )


class OwnExperiment(Experiment):
    name, title = "add", "x + y"

    def space(self, device):
        return Space([Parameter("threads", (8, 16, 32, 64))])

    def prepare(self, workbench, config):
        device, threads = workbench.device, config["threads"]
        x, out = device.upload(np.ones(1024, np.float32)), device.empty(1024, np.float32)
        return Case(
            run=device.build("add.cl")["add"].bind(256 // threads, threads, x, x, out),
            check=lambda: mismatch(device.download(out), np.full(1024, 2, np.float32)),
        )

    def sources(self):
        return {"add.cl": kernel_source("add.cl")}


SWEEPS = {
    "sincos": ("sincos", {"size": 16}),
    "own-kernel": (own_kernel(), {}),
    "own-experiment": (OwnExperiment(), {}),
}
RUNS = {
    "hermite": lambda: Hermite(plummer(16), softening=0.01, device="cpu"),
    "leapfrog": lambda: Leapfrog(plummer(16), softening=0.01, device="cpu"),
    "sph": lambda: Sph(evrard(500), neighbours=32, device="cpu"),
}

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name, sweep in SWEEPS.items():
        labkit.sweep(*sweep, limit=2, device="cpu", out=folder / f"{name}.jsonl")
    for name, start in RUNS.items():
        write_particles(start().advance(0.125), folder / f"{name}.hdf5")
    quake = Fault(2050e3, 800e3, "top center", 10, 0, 15, 90, 400, 100, 5)
    sea = generated_basin()[::10, ::10]
    run = simulate(sea, quake, hours=1, gauges=[(1500e3, 800e3)], frames=2, device="cpu")
    run.to_netcdf(folder / "tsunami.nc")
