"""Machines that the tests do not have, by imitating what they report."""

import errno
import fcntl
import os
import subprocess
import threading
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import psutil
import pytest
from pyopencl import profiling_info

import labkit
from labkit.devices import discovery, host, memory
from labkit.devices.lock import claim_cores
from labkit.devices.opencl import OpenCLDevice
from labkit.devices.opencl_driver import describe
from labkit.devices.simulator import SimulatedDevice
from labkit.experiment import LiveRunner, Results, Settings, Trial
from labkit.experiment.checks import mismatch_on_device
from labkit.experiment.header import measured_header
from labkit.experiment.registry import find_experiment
from labkit.experiment.service import Service
from labkit.files.locking import try_lock
from labkit.parallel import Ranks, open_device_group, world
from labkit.workloads.particles import plummer
from labkit.workloads.sph import Sph, evrard
from labkit.workloads.tree import Leapfrog, accelerations

MB = 2**20


class Disguised:
    """A driver's handle that reports other facts."""

    def __init__(self, handle, **facts):
        vars(self).update(facts, handle=handle)

    def __getattr__(self, name):
        return getattr(self.handle, name)


@pytest.mark.parametrize(
    ("banner", "capability", "extra"),
    [
        ("Driver Version: 580.65  CUDA Version: 13.0", "9.0", "cuda"),
        ("KMD Version: 610.43  CUDA UMD Version: 13.3", "12.0", "cuda"),
        ("Driver Version: 550.54  CUDA Version: 12.4", "7.5", "cuda12"),
        ("Driver Version: 580.65  CUDA Version: 13.0", "7.0", "cuda12"),
        ("No devices were found", "", ""),
    ],
)
def test_make_picks_the_extra_for_the_driver_and_the_card(tmp_path, banner, capability, extra):
    tool = tmp_path / "nvidia-smi"
    tool.write_text(f'#!/bin/sh\nif [ "$1" ]; then echo {capability}; else echo "| {banner} |"; fi')
    tool.chmod(0o755)
    command = ["make", "--silent", "--eval=show: ; @echo $(GPU)", "show"]
    path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    shown = subprocess.check_output(command, cwd=Path(__file__).parents[2], env=path, text=True)
    assert shown.strip() == extra


@pytest.mark.parametrize(
    ("line", "folder", "limit", "used", "cached"),
    [
        ("0::/job/step", "job", "memory.max", "memory.current", "inactive_file"),
        ("0::/", "", "memory.max", "memory.current", "inactive_file"),
        (
            "4:memory:/docker/abc",
            *("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_a_control_groups_limit_counts(tmp_path, monkeypatch, line, folder, limit, used, cached):
    (tmp_path / "own").write_text(f"3:cpu:/elsewhere\n{line}\n")
    (group := tmp_path / "groups" / folder).mkdir(parents=True)
    (group / limit).write_text(f"{200 * MB}\n")
    (group / used).write_text(f"{90 * MB}\n")
    (group / "memory.stat").write_text(f"anon 5\n{cached} {30 * MB}\n")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path / "groups")
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    assert (memory.total_bytes(), memory.free_bytes()) == (200 * MB, 140 * MB)
    (group / limit).write_text("max\n" if limit == "memory.max" else f"{2**63 - 4096}\n")
    assert memory.total_bytes() == psutil.virtual_memory().total


def test_a_file_system_without_locks_gets_a_warning(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    with (tmp_path / "file").open("w") as file, pytest.warns(UserWarning, match="no locks"):
        assert try_lock(file)


def test_an_amd_card_has_its_address(cpu):
    place = SimpleNamespace(bus=-61, device=0)
    facts = {"extensions": "cl_amd_device_attribute_query", "type": 4, "topology_amd": place}
    assert describe("opencl:0", Disguised(cpu.handle, **facts)).pci == "0000:c3:00"


def test_apples_ticks_become_time_and_its_arrays_are_compared_without_wide_atomics(
    cpu, monkeypatch
):
    facts = {"name": "Apple M2", "platform": SimpleNamespace(name="Apple"), "extensions": ""}
    with monkeypatch.context() as patch:
        patch.setattr("pyopencl.Context", lambda _: cpu.context)
        patch.setattr("pyopencl.CommandQueue", lambda *_, **__: cpu.queue)
        apple = OpenCLDevice(cpu.info, Disguised(cpu.handle, **facts))
    ticks = {profiling_info.START: 0, profiling_info.END: 24_000_000}
    second = SimpleNamespace(get_profiling_info=ticks.get)
    assert apple.time_ms(lambda: apple.events.append(second)) == pytest.approx([1000])

    monkeypatch.setattr(apple, "build", None)
    ours, theirs = (apple.upload(np.float32(values)) for values in ([1, 2, 3], [1, 2, 4]))
    assert mismatch_on_device(apple, ours, ours) is None
    assert "1 of 3" in mismatch_on_device(apple, ours, theirs)


@pytest.mark.parametrize("name", ["nbody-run", "nbody", "tree", "sph", "precision"])
def test_a_gpu_without_double_precision_is_passed_over_aloud(cpu, monkeypatch, name):
    limits = replace(cpu.info.limits, double_precision=False)
    gpu = replace(cpu.info, id="opencl:9", name="Apple M2", kind="gpu", limits=limits)
    monkeypatch.setattr(discovery, "list_devices", lambda: (gpu, cpu.info))
    assert discovery.find_device() == gpu
    with pytest.warns(UserWarning, match="Apple M2 has no double precision, so this runs on"):
        assert LiveRunner(find_experiment(name)).device == cpu.info


def test_srun_without_mpi_is_warned_of(monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    with pytest.warns(UserWarning, match="4 tasks without MPI"):
        assert world.__wrapped__().size == 1


@pytest.mark.slow
def test_a_worker_does_not_take_itself_for_its_parents_rank(monkeypatch):
    monkeypatch.setenv("PMIX_RANK", "0")
    monkeypatch.setenv("PMI_SIZE", "4")
    frame = labkit.sweep("sincos", {"size": 32}, device="cpu", limit=1).frame
    assert frame["status"].tolist() == ["ok"]


def test_workers_share_no_physical_core_while_another_is_free(tmp_path, monkeypatch):
    for core, siblings in enumerate(["0-1", "0-1", "2-3", "2-3"]):
        (folder := tmp_path / f"cpu{core}" / "topology").mkdir(parents=True)
        (folder / "thread_siblings_list").write_text(siblings)
    monkeypatch.setenv("LABKIT_LOCKS", str(tmp_path))
    monkeypatch.setattr(host, "_TOPOLOGY", tmp_path)
    monkeypatch.setattr(host, "core_numbers", lambda: [0, 1, 2, 3])
    owners = [threading.Event() for _ in range(4)]
    assert [claim_cores(1, owner) for owner in owners] == [[0], [2], [1], [3]]


@pytest.fixture(scope="module")
def without_wide_atomics(cpu):
    """As an AMD card is under Apple's OpenCL."""

    class Narrow(OpenCLDevice):
        def _build(self, source, defines, portable):
            lack = "#undef cl_khr_int64_extended_atomics\n#undef atom_max\n#define atom_max none\n"
            return super()._build(lack + source, defines, portable)

    return Narrow(cpu.info, cpu.handle)


@pytest.mark.slow
def test_the_tree_needs_no_wide_atomics(cpu, without_wide_atomics):
    ours, theirs = (
        Leapfrog(plummer(200), softening=0.05, device=device).advance(0.1).position
        for device in (without_wide_atomics, cpu)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    with pytest.raises(labkit.LabError, match="particle 0 and particle 2 coincide"):
        accelerations([[0, 0, 0], [1, 0, 0], [0, 0, 0]], 1, device=without_wide_atomics)


@pytest.mark.slow
def test_sph_needs_no_wide_atomics(cpu, without_wide_atomics):
    ours, theirs = (Sph(evrard(500), device=device) for device in (without_wide_atomics, cpu))
    ours.advance(0.2), theirs.advance(0.2)
    assert ours.progress.steps == theirs.progress.steps > 2
    np.testing.assert_allclose(ours.particles.position, theirs.particles.position, atol=1e-5)


def ended_by_the_watchdog(*_, **__):
    raise RuntimeError("cudaErrorLaunchTimeout: the launch timed out and was terminated")


@pytest.mark.slow
def test_a_launch_that_a_displays_watchdog_ends_is_a_timeout_that_names_it():
    def long(n):
        if n:
            raise RuntimeError("CUDA_ERROR_LAUNCH_TIMEOUT: the launch timed out and was terminated")

    frame = labkit.sweep(labkit.function(long, {}, {"n": [0, 1]})).frame.sort_values("n")
    assert frame["status"].tolist() == ["ok", "timeout"]
    assert "watchdog" in frame["message"].iloc[1]


def test_a_command_names_the_watchdog_too(cli, monkeypatch):
    monkeypatch.setattr("labkit.cli.devices.list_devices", ended_by_the_watchdog)
    ran = cli("devices")
    assert ran.status == 2
    assert "watchdog" in ran.err


def test_a_frame_has_time_and_sm_efficiency_where_no_trial_does(cpu):
    experiment = find_experiment("sincos")
    space = experiment.space(cpu.info)
    results = Results(measured_header(experiment, space, cpu.info, None, Settings(), {}))
    results.append(Trial(dict.fromkeys(space.names, 1), "crashed"))
    assert results.frame[["time", "sm_efficiency"]].isna().all(axis=None)
    assert results.metrics == []


def gpus_like(cpu, count):
    limits = replace(cpu.info.limits, compute_capability=(9, 0))
    gpu = replace(cpu.info, kind="gpu", backend="cuda", limits=limits)
    return [replace(gpu, id=f"cuda:{n}", pci=f"0{n}:00") for n in range(count)]


@pytest.mark.parametrize("rank", range(3))
def test_a_workers_rank_opens_its_own_gpu_and_no_other(cpu, monkeypatch, rank):
    gpus, opened = gpus_like(cpu, 4), set()

    class ThreeRanks(Ranks):
        def allgather(self, value):
            return ["cuda:1", "cuda:0", "cuda:2"] if value in ids else [value] * 3

    def noted(info):
        opened.add(info.id)
        return SimulatedDevice(info)

    ids, ranks = [gpu.id for gpu in gpus], ThreeRanks()
    ranks.rank, ranks.size = rank, 3
    monkeypatch.setattr("labkit.experiment.service.world", lambda: ranks)
    monkeypatch.setattr("labkit.experiment.service.open_device", noted)
    monkeypatch.setattr("labkit.parallel.placement.open_device", noted)
    monkeypatch.setattr("labkit.parallel.placement.list_devices", lambda: gpus)
    monkeypatch.setattr("labkit.parallel.device_group.Clock", lambda _: None)
    (service := Service()).open(find_experiment("nbody-run"), gpus[1])
    open_device_group(service._workbench.device, ranks=ranks)
    assert opened == {["cuda:1", "cuda:0", "cuda:2"][rank]}


@pytest.mark.slow
def test_a_cuda_device_works_on_its_own_gpu_after_another_was_used(cpu, monkeypatch, toolkit):
    from labkit.devices import cuda

    chosen, calls = [], []

    def call(name):
        return lambda *_: calls.append((name, chosen[-1]))

    fake = MagicMock(ndarray=MagicMock)
    fake.empty = lambda *_: call("allocate")() or handle
    fake.cuda.Module().load = call("load")
    fake.cuda.Module().get_function().side_effect = call("launch")
    fake.cuda.driver.funcGetAttribute.return_value = 1024
    (handle := MagicMock()).data.memset_async = call("fill")
    (handle.data + 0).copy_from_host_async = call("write")
    (handle.data + 0).copy_to_host = call("read")
    (handle.data + 0).copy_from_device_async = call("copy")
    runtime = MagicMock(setDevice=chosen.append, deviceSynchronize=call("wait"))
    monkeypatch.setattr(cuda, "cupy", fake)
    monkeypatch.setattr(cuda, "runtime", runtime)
    ours, other = map(cuda.CudaDevice, gpus_like(cpu, 2))
    array = ours.empty(4, np.uint64)
    other.select()
    launch = ours.build("timer.cl")["survey"].bind(1, 1, array)
    for step in (
        launch,
        ours.synchronize,
        lambda: ours.empty(1, int),
        lambda: ours.fill(array, 0),
        lambda: ours.write(array, np.ones(4)),
        lambda: ours.download(array),
        lambda: ours.copy(array, array),
    ):
        other.select()
        step()
    names = "allocate", "load", "launch", "wait", "allocate", "fill", "write", "read", "copy"
    assert calls == [(name, 0) for name in names]


@pytest.mark.parametrize(("capability", "extra"), [((7, 0), "[cuda12]"), ((7, 5), "[cuda]")])
def test_a_volta_card_is_told_to_take_cuda12(cpu, monkeypatch, capability, extra):
    (gpu,) = gpus_like(cpu, 1)
    gpu = replace(gpu, limits=replace(gpu.limits, compute_capability=capability))
    monkeypatch.setattr(discovery, "nvidia_gpus", lambda: [gpu])
    monkeypatch.setattr(discovery, "cuda_version", lambda: (13, 0))
    monkeypatch.setattr(discovery, "find_spec", lambda _: None)
    assert extra in discovery.list_devices.__wrapped__()[0].problem


@pytest.mark.slow
def test_a_panel_shows_itself_with_the_widgets_of_ipywidgets_7(monkeypatch):
    import ipywidgets

    shown, output = [], MagicMock()
    monkeypatch.delattr(ipywidgets.Widget, "_repr_mimebundle_", raising=False)
    monkeypatch.setattr(
        "labkit.ui.panel.widgets.display", lambda what, **_: shown.append(what) or output
    )
    with closing(labkit.panel(labkit.recorded("sincos-one-loop"))) as panel:
        panel._ipython_display_()
    # A widget of that version would show itself, in an output that cannot be updated.
    assert shown[-1].items() < output.update.call_args.args[0].items()
