import ctypes
import math

import numpy as np
import pytest

from labkit.devices import find_device, list_devices, open_device, twin
from labkit.devices.ceilings import ceilings, measure_ceilings
from labkit.devices.occupancy import resident_blocks
from labkit.devices.ptx import assemble, compile_cuda
from labkit.devices.source import kernel_source, with_marked_lines
from labkit.errors import CompileError, LabError, LaunchError

CORE_KERNELS = {
    "add.cl": {},
    "ceilings.cl": {"REAL": "double", "VECTOR": "double"},
    "compare.cl": {"STORED": "ushort", "REAL": "float", "NARROW": 1, "EXACT": 0},
    "inspect.cl": {"WORDS": 1024},
    "timer.cl": {},
    "trace.cl": {},
    "sincos.cl": {"REAL": "float", "LOOPS": 1},
}


def test_slices_go_in_move_and_come_out(device):
    array = device.upload(np.arange(12, dtype=np.int16).reshape(3, 4))
    device.write(array, np.array([-1, -2]), start=1)
    device.copy(array, array, count=2, source_start=1, target_start=9)
    assert device.download(array).tolist() == [[0, -1, -2, 3], [4, 5, 6, 7], [8, -1, -2, 11]]
    assert device.download(array, 10, 2).tolist() == [-2, 11]
    with pytest.raises(IndexError):
        device.download(array, 10, 3)


@pytest.mark.parametrize("size", [0, 1, 5, 64])
def test_filling_with_ones_gives_nan(device, size):
    array = device.zeros(size, np.float32)
    device.fill(array, 0xFF)
    assert np.isnan(device.download(array)).sum() == size


def test_two_bound_launches_of_one_kernel_keep_their_own_arguments(device):
    add = device.build("add.cl")["add"]
    x, y, z = (device.upload(np.full(128, value, np.float32)) for value in (1, 2, 0))
    first, second = add.bind(1, 32, x, y, z), add.bind(1, 32, z, y, x)
    for launch in (first, second, first):
        launch()
    assert set(device.download(z)) == {7}


def test_an_impossible_block_names_both_sides(device):
    x, most = device.zeros(4, np.float32), device.info.limits.max_threads_per_block
    with pytest.raises(LaunchError, match=f"{2 * most} threads.*allows {most}"):
        device.build("add.cl")["add"](1, (most, 2), x, x, x)


def test_an_array_too_large_is_refused_with_its_size(device):
    with pytest.raises(LaunchError, match=r"needs 8,000\.0 GB"):
        device.empty(10**12, np.float64)


def test_a_bad_build_shows_the_compilers_words(device):
    with pytest.raises(CompileError, match="undeclared_thing"):
        device.build_text("void f(void) { undeclared_thing = 1; }")


@pytest.mark.parametrize("file", CORE_KERNELS)
def test_kernel_files_build_as_cuda(toolkit, file):
    source = kernel_source("prelude.h") + kernel_source(file)
    resources = assemble(compile_cuda(source, CORE_KERNELS[file], toolkit), toolkit).resources
    assert resources
    assert all(0 < each.registers <= 255 and not each.spill_bytes for each in resources.values())


def test_the_assemblers_report_gives_spills_and_shared_memory(toolkit):
    source = """extern "C" __global__ void __launch_bounds__(1024, 2) k(float *x) {
        __shared__ float tile[100];
        float held[64];
        for (int i = 0; i < 64; i++) held[i] = x[i * threadIdx.x];
        tile[threadIdx.x] = held[0];
        __syncthreads();
        for (int i = 0; i < 64; i++) x[i + threadIdx.x] = held[i] * tile[i];
    }"""
    found = assemble(compile_cuda(source, {}, toolkit, portable=False), toolkit).resources["k"]
    assert (found.registers, found.shared_bytes) == (65536 // 2048, 400)
    assert found.spill_bytes >= 4 * (64 - 32)


def test_devices_are_found_by_id_kind_and_name(cpu):
    for word in (cpu.info.id, "CPU", cpu.info.name[3:12].upper()):
        assert find_device(word) == cpu.info


@pytest.mark.parametrize("word", ["cuda:9", "opencl:9", "pezy"])
def test_a_missing_device_lists_those_there_are(cpu, word):
    with pytest.raises(LabError, match=f"no device matches '{word}'.*{cpu.info.id}"):
        find_device(word)


def test_ceilings_are_measured_once(cpu, tmp_path, monkeypatch):
    monkeypatch.setenv("LABKIT_CACHE", str(tmp_path))
    monkeypatch.setattr(
        "labkit.devices.load._others_cpu_s", lambda: 0
    )  # other tests may be running
    first = ceilings(cpu)
    monkeypatch.setattr("labkit.devices.ceilings.measure_ceilings", pytest.fail)
    assert ceilings(cpu) == first
    assert all(0 < value < math.inf for value in vars(first).values())


@pytest.mark.gpu
def test_a_gpu_is_reached_through_both_back_ends():
    cuda = find_device("cuda")
    opencl = twin(cuda, "opencl")
    assert opencl in list_devices()
    assert (opencl.name, opencl.limits.max_threads_per_sm) == (
        cuda.name,
        cuda.limits.max_threads_per_sm,
    )


@pytest.mark.gpu
def test_limits_agree_with_the_runtime():
    import cupy

    limits, known = find_device("cuda:0").limits, cupy.cuda.runtime.getDeviceProperties(0)
    assert limits.multiprocessors == known["multiProcessorCount"]
    assert limits.max_grid == tuple(known["maxGridSize"])
    assert limits.cache_bytes == known["l2CacheSize"]
    assert limits.shared_bytes_per_block == known["sharedMemPerBlockOptin"]


@pytest.mark.gpu
def test_the_fma_peak_is_no_more_than_the_chip_can_issue():
    gpu = open_device("cuda")
    limits = gpu.info.limits
    most_lanes, boost = 128, 1.35
    bound = 2 * most_lanes * limits.multiprocessors * limits.clock_mhz / 1e3 * boost
    assert measure_ceilings(gpu).single_gflops < bound


@pytest.mark.gpu
@pytest.mark.parametrize("held", [1, 30, 70])
def test_occupancy_agrees_with_the_driver(held):
    gpu = open_device("cuda")
    kernel = gpu.build_text(
        """extern "C" __global__ void k(float *x) {
        float v[HELD];
        for (int i = 0; i < HELD; i++) v[i] = x[i * threadIdx.x];
        __syncthreads();
        for (int i = 0; i < HELD; i++) x[i + threadIdx.x] = v[i]; }""",
        {"HELD": held},
    )["k"]
    ask = ctypes.CDLL("libcuda.so.1").cuOccupancyMaxActiveBlocksPerMultiprocessor
    for threads in (1, 32, 96, 160, 200, 320, 640, 1024):
        for shared in (0, 100, 7000, 40_000):
            blocks = ctypes.c_int()
            function = ctypes.c_void_p(kernel.function.ptr)
            assert ask(ctypes.byref(blocks), function, threads, ctypes.c_size_t(shared)) == 0
            registers = kernel.resources().registers
            assert resident_blocks(gpu.info.limits, threads, registers, shared) == blocks.value


def test_a_log_that_ignores_line_marks_is_given_the_users_lines():
    text = '#define A 1\n#line 1 "one.c"\nint a;\n#line 7 "two.c"\nint b;\noops\n'
    log = "<kernel>:6:1: error: oops\n<kernel>:1:9: note: A\n<kernel>:3:5: note: a"
    assert with_marked_lines(log, text) == (
        "two.c:8:1: error: oops\n<kernel>:1:9: note: A\none.c:1:5: note: a"
    )
