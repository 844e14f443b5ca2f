import pytest


@pytest.fixture(params=["cupy", "torch"])
def library(request):
    """The ways to the GPU and back. The way back takes only that library's own arrays."""
    module = pytest.importorskip(request.param)
    if request.param == "cupy":
        return module.asarray, module.ndarray.get
    return lambda host: module.as_tensor(host, device="cuda"), lambda tensor: tensor.cpu().numpy()
