"""However a run over MPI ranks ends, none of its processes stays behind."""

import signal
import sys
import time
from contextlib import suppress

import psutil
import pytest

import labkit

pytest.importorskip("mpi4py")
pytestmark = pytest.mark.timeout(180)

RANKS = {"over": "ranks", "devices": 2}
# It goes on living after Ctrl-C, as a notebook's kernel does.
CELL = f"""
import signal, time, labkit
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    labkit.sweep("nbody-run", {RANKS | {"n": 2**15}}, device="cpu")
except KeyboardInterrupt:
    time.sleep(600)
"""


def busy_ranks_and_their_launchers(parent):
    while True:
        with suppress(psutil.NoSuchProcess):  # linkers come and go
            family = {each: each.name() for each in parent.children(recursive=True)}
            if sum(each.cpu_times().user > 3 for each in family) >= 2:
                return family
        time.sleep(0.5)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["interrupt", "restart"])
@pytest.mark.slow
def test_a_cell_that_is_ended_takes_its_ranks_with_it(ending, wait_until_gone):
    kernel = psutil.Popen([sys.executable, "-c", CELL])
    try:
        family = busy_ranks_and_their_launchers(kernel)
        assert any("mpiexec" in name for name in family.values())
        kernel.send_signal(ending)
        wait_until_gone(family)
        assert ending == signal.SIGKILL or kernel.poll() is None
    finally:
        kernel.kill()
        kernel.wait()


@pytest.mark.slow
def test_closing_a_panel_ends_its_ranks(workers_of, wait_until_gone):
    before = set(psutil.Process().children(recursive=True))
    panel = labkit.panel("nbody-run", RANKS | {"n": 512}, device="cpu").wait()
    family = set(psutil.Process().children(recursive=True)) - before
    assert any("mpiexec" in each.name() for each in family.intersection(workers_of()))
    panel.close()
    wait_until_gone(family)
