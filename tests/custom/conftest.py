from unittest import mock

import numpy as np
import pytest

import labkit
from labkit.devices.load import GpuLoad
from labkit.experiment import Settings
from labkit.experiment.measure import Request
from labkit.experiment.service import Service

AS_CUDA = {
    "__kernel": "__global__",
    "__global ": "",
    "__local": "__shared__",
    "get_global_id(0)": "(blockIdx.x * blockDim.x + threadIdx.x)",
    "get_local_id(0)": "threadIdx.x",
    "barrier(CLK_LOCAL_MEM_FENCE)": "__syncthreads()",
    "atomic_add": "atomicAdd",
}
N = 1000
X = np.random.default_rng(0).random(N, np.float32)


def spelt(source, device):
    for opencl, cuda in AS_CUDA.items() if device.info.backend == "cuda" else ():
        source = source.replace(opencl, cuda)
    return source


@pytest.fixture
def doubling(device):
    """Makes a kernel of x, y and n from its body, for the device. By default y should be 2 x."""

    def make(body, variants=2, *, y=None, kind="float", **options):
        head = f"__kernel void k(__global const float *x, __global {kind} *y, int n) {{"
        source = spelt(f"{head}\nint i = get_global_id(0);\n{body}\n}}", device)
        arguments = {"x": X, "y": np.zeros(N, np.float32) if y is None else y, "n": N}
        usual = {"block": 64, "threads": N, "outputs": ["y"], "reference": {"y": 2 * X}}
        return labkit.kernel(source, arguments, {"V": range(variants)}, **usual | options)

    return make


def trials_of(experiment, device, selection=None, trace=False):
    """In order, and in this process, which is quicker for kernels that cannot crash it."""
    service = Service()
    service.open(experiment, device.info)
    configs = experiment.space(device.info).configurations(selection).to_dict("records")
    # Tests that run side by side on a GPU spoil each other's times, which none of them looks at.
    with mock.patch.object(GpuLoad, "reason", return_value=None):
        return [service.trial(c, Settings(repeats=2, trace=trace), Request())[0] for c in configs]


def statuses_of(experiment, device, selection=None):
    return [trial.status for trial in trials_of(experiment, device, selection)]
