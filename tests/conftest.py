import os
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from hypothesis import settings

from labkit.cli import main
from labkit.devices import list_devices, open_device
from labkit.experiment.process import Worker

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

USABLE = [info for info in list_devices() if not info.problem]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not any(info.backend == "cuda" for info in USABLE):
        pytest.skip("needs an NVIDIA GPU and the cuda extra")


@pytest.fixture(scope="session", autouse=True)
def own_locks(tmp_path_factory):
    """No test is timed, so those that run side by side need not take turns on a device."""
    os.environ["LABKIT_LOCKS"] = str(tmp_path_factory.mktemp("locks"))


@pytest.fixture(scope="session")
def cpu():
    return open_device("cpu")


@pytest.fixture(
    scope="session",
    params=[
        pytest.param(info, id=info.id, marks=[pytest.mark.gpu] if info.nvidia else [])
        for info in USABLE
    ],
)
def device(request):
    """Each device in turn."""
    return open_device(request.param)


@pytest.fixture(scope="session")
def shared():
    """Other people's data, which is kept beside the checkout."""
    beside = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("LABKIT_SHARED_DATA", beside))
    if not folder.is_dir():
        pytest.skip(f"needs the reference data in {folder}")
    return folder


@pytest.fixture
def toolkit():
    """CUDA's compilers, which need no GPU. Gives the compute capability to build for."""
    pytest.importorskip("numba_cuda", reason="needs the cuda extra")
    return 9, 0


@pytest.fixture
def workers_of():
    """The workers that a process has, at any depth. Without one, those of this process."""

    def find(ancestor=None):
        parents = {}
        for each in (ancestor or psutil.Process()).children(recursive=True):
            with suppress(psutil.NoSuchProcess):  # linkers come and go, by way of being zombies
                if Worker.MODULE in each.cmdline():
                    parents[each] = each.parent()
        # Between its fork and its exec, a linker has its worker's command line.
        return [each for each, parent in parents.items() if parent not in parents]

    return find


@pytest.fixture
def wait_until_gone():
    """The test's timeout fails it if one of the processes stays."""

    def wait(processes):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                while process.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.1)

    return wait


@pytest.fixture
def cli(capsys):
    """Runs a command in this process. Gives its exit status, output and errors."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        return SimpleNamespace(status=ended.value.code, out=captured.out, err=captured.err)

    return run
