import subprocess
import sys
from dataclasses import astuple, replace
from time import perf_counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit.devices import list_devices, open_device
from labkit.errors import LabError
from labkit.parallel import Halo, Ranks, even_shares, open_device_group


@given(st.integers(0, 500), st.integers(1, 20))
def test_even_shares_cover_everything_once(count, parts):
    shares = even_shares(count, parts)
    assert [item for share in shares for item in share] == list(range(count))
    assert max(map(len, shares)) - min(map(len, shares)) <= 1


@pytest.mark.parametrize("count", [1, 2, 3])
def test_halos_match_the_unsplit_array(device, count):
    group = open_device_group(device, count)
    whole = np.arange(24.0, dtype=np.float32)
    windows = [whole[share.start : share.stop + 4] for share in group.shares(20)]
    strips = [
        member.upload(np.pad(window[2:-2], 2, constant_values=-1))
        for member, window in zip(group.devices, windows, strict=True)
    ]
    group.exchange([Halo(s, 2, 2, s.size - 4, 0, s.size - 2) for s in strips])
    expected = np.concatenate(windows)
    expected[:2] = expected[-2:] = -1
    found = [member.download(strip) for member, strip in zip(group.devices, strips, strict=True)]
    np.testing.assert_array_equal(group.concatenate(found), expected)
    assert len(set(group.devices)) == count


def test_a_team_says_when_it_has_too_few_cores(cpu):
    cores = cpu.info.limits.multiprocessors
    if cores >= 64:
        pytest.skip("no group outnumbers these cores")
    fitting = open_device_group(cpu, cores, cores=1)
    assert fitting.sharing == ""
    assert [device.info.limits.multiprocessors for device in fitting.devices] == [1] * cores
    assert [device.queue.device.max_compute_units for device in fitting.devices] == [1] * cores
    assert (
        open_device_group(cpu, cores + 1).sharing == f"{cores + 1} devices share {cores} CPU cores"
    )


@pytest.mark.gpu
def test_a_team_says_when_it_shares_one_gpu():
    if sum(info.backend == "cuda" for info in list_devices()) > 1:
        pytest.skip("there are several GPUs")
    assert open_device_group(open_device("cuda"), 2).sharing == "2 devices share one GPU"


def test_the_clock_splits_the_wall_time(device):
    group = open_device_group(device)
    array, copy = device.zeros(1 << 20, np.float32), device.zeros(1 << 20, np.float32)
    device.synchronize()
    start = perf_counter()
    group.clock.restart()
    with group.clock.computing():
        device.copy(copy, array)
    assert group.clock.read().transfer_ms == 0
    with group.clock.transferring():
        device.download(copy)
    parts = astuple(group.clock.read())
    assert min(parts) > 0
    assert sum(parts) <= (perf_counter() - start) * 1e3


@pytest.mark.parametrize("count", [0, -1, 1000, 1.5])
def test_a_bad_device_count_is_refused(cpu, count):
    with pytest.raises(LabError, match="whole number from 1 to 64"):
        open_device_group(cpu, count)


def test_one_process_never_loads_mpi():
    code = "import sys, labkit.parallel as p; print(p.world().size, 'mpi4py' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1 False\n"


@pytest.mark.parametrize(("other", "sharing"), [("01:00", "2 ranks share one GPU"), ("02:00", "")])
def test_ranks_that_each_see_one_gpu_share_it_only_if_it_is_the_same(
    cpu, monkeypatch, other, sharing
):
    class TwoRanks(Ranks):
        def allgather(self, value):
            is_boards = isinstance(value, list)
            return [value, [(value[0][0], other)] if is_boards else value]

    ranks = TwoRanks()
    ranks.size = 2
    monkeypatch.setattr(cpu, "info", replace(cpu.info, kind="gpu", pci="01:00"))
    monkeypatch.setattr("labkit.parallel.placement.open_device", lambda _: cpu)
    assert open_device_group(cpu, ranks=ranks).sharing == sharing


SLOW = """
__kernel void slow(__global float *x, int turns) {
    for (int turn = 0; turn < turns; turn++)
        x[0] = x[0] * 0.5f + 1;
}
"""


@pytest.mark.parametrize(("first", "grid"), [(None, 2), (0, 1)])
def test_a_launch_that_pocl_would_load_anew_waits_for_the_same_kernel_elsewhere(cpu, first, grid):
    """A wider grid, or the first offset. Overlapping them aborts Debian's PoCL 5."""
    one, other = open_device_group(cpu, 2, cores=1).devices
    source = f"{SLOW} // {first}"
    kernels = [device.build_text(source)["slow"] for device in (one, other)]
    arrays = [device.zeros(1, np.float32) for device in (one, other)]
    arguments = grid, 1, arrays[1], np.int32(1)
    second = kernels[1].bind(*arguments) if first is None else kernels[1].bind_from(0, *arguments)
    kernels[0](1, 1, arrays[0], np.int32(1))
    one.synchronize()
    one.events = []
    kernels[0](1, 1, arrays[0], np.int32(300_000_000))
    second()
    (earlier,), one.events = one.events, None
    assert earlier.command_execution_status == 0  # complete
    other.synchronize()


def test_an_exchange_behind_kernels_counts_only_where_it_outlasts_them(cpu):
    group = open_device_group(cpu, 2, cores=1)
    device, order = group.devices[0], []
    kernel, x = device.build_text(SLOW)["slow"], device.zeros(1, np.float32)
    group.clock.restart()
    with group.clock.computing(lambda: order.append("exchange") or device.synchronize()):
        kernel(1, 1, x, np.int32(20_000_000))
        order.append("queued")
    split, began = group.clock.read(), group.clock._started
    assert order == ["queued", "exchange"]
    assert split.kernel_ms + split.transfer_ms <= (perf_counter() - began) * 1e3
