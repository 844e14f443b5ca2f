from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit.devices.ptx import assemble, compile_cuda
from labkit.meters.instruments import problem
from labkit.meters.stamps import add_stamps
from labkit.meters.timeline import MOST_INTERVALS, timeline
from labkit.meters.trace import BusyTime, Tracer

SMS = 3
EPOCH_NS = 1_798_000_000_000_000_000


def painted(blocks, scale=1):
    """Busy and elapsed time, by colouring in each tick."""
    busy = {(sm, t) for start, length, sm in blocks for t in range(start, start + length)}
    ticks = [t for _, t in busy]
    return len(busy) * scale, (max(ticks) + 1 - min(ticks)) * scale


def records(device, blocks, scale=1):
    rows = [(EPOCH_NS + s * scale, EPOCH_NS + (s + n) * scale, sm) for s, n, sm in blocks]
    return device.upload(np.array(rows, np.uint64))


@pytest.fixture(scope="module")
def busy_time(device):
    return BusyTime(device, SMS)


block = st.tuples(st.integers(0, 150), st.integers(1, 40), st.integers(0, SMS - 1))


@given(st.lists(st.lists(block, min_size=1, max_size=60), min_size=1, max_size=3))
def test_busy_time_is_the_union_of_blocks_on_each_sm(device, busy_time, launches):
    for blocks in launches:
        busy_time.add(records(device, blocks, 32), len(blocks))
    assert busy_time.take() == tuple(np.sum([painted(b, 32) for b in launches], axis=0))


def test_gaps_between_many_short_blocks_are_seen(device, busy_time):
    blocks = [(10 * i + sm, 7, sm) for i in range(3000) for sm in range(SMS)]
    busy_time.add(records(device, blocks, 10**6), len(blocks))
    assert busy_time.take() == painted(blocks, 10**6)


def test_a_long_timeline_merges_touching_blocks_and_keeps_real_gaps():
    start = np.r_[np.arange(3000.0), 4000 + np.arange(3000.0), 50]
    drawn = timeline(np.r_[np.zeros(6000, int), 2], start, start + 1, lanes=3)
    assert drawn.count == 6001 > MOST_INTERVALS
    assert (drawn.lane, drawn.start_us, drawn.end_us) == (
        [0, 0, 2],
        [0, 4000, 50],
        [3000, 7000, 51],
    )


def test_stamped_ptx_assembles_with_early_exits_calls_and_no_arguments(toolkit):
    source = """
        __device__ __noinline__ float twice(float x) { return 2 * x; }
        extern "C" __global__ void __launch_bounds__(64) a(float *x) {
            if (threadIdx.x == 0) return;
            if (x[0] > 1) asm volatile("exit;");
            x[threadIdx.x] = twice(x[1]); }
        extern "C" __global__ void b() {}"""
    stamped = add_stamps(compile_cuda(source, {}, toolkit, portable=False))
    assert set(assemble(stamped, toolkit).resources) == {"a", "b"}
    assert stamped.count("red.global.max.u64") == 2
    assert "exit;" not in stamped


def test_a_cpu_says_why_it_has_no_sm_efficiency(cpu):
    assert "CPU has no streaming multiprocessors" in problem(Tracer, cpu)


@pytest.mark.gpu
def test_blocks_that_wait_give_the_share_that_counting_predicts(device):
    if not device.info.nvidia:
        pytest.skip("NVIDIA only")
    tracer, sms = Tracer(device), device.info.limits.multiprocessors
    hold = device.build("timer.cl")["hold"]
    few, all_sms = (
        hold.bind(sms // 4, 32, np.uint64(300_000)),
        hold.bind(sms, 1024, np.uint64(10**5)),
    )
    quarter = 100 * (sms // 4) / sms
    traced = tracer.read(few, draw=few)
    assert traced.sm_efficiency == pytest.approx(quarter, abs=1)
    assert len(set(traced.timeline.lane)) == sms // 4
    assert np.subtract(traced.timeline.end_us, traced.timeline.start_us) == pytest.approx(
        300, abs=5
    )
    both = tracer.read(lambda: (few(), all_sms()))
    assert both.sm_efficiency == pytest.approx((3 * quarter + 100) / 4, abs=1.5)


@pytest.mark.parametrize("length_ns", [2300, 7700])
def test_a_short_launch_is_repeated_until_a_coarse_timer_tells(cpu, length_ns):
    """All SMs start together, and all but one stop half way. The timer ticks in microseconds."""
    tracer, rng = Tracer.__new__(Tracer), np.random.default_rng(0)
    tracer._device, tracer.tick_ns, tracer._busy = cpu, 1024, BusyTime(cpu, SMS)

    def stamp(launch, blocks):
        start = rng.integers(10**6)
        ends = [start + length_ns // (2 if sm else 1) for sm in range(SMS)]
        ticks = [(start // 1024, end // 1024 - start // 1024, sm) for sm, end in enumerate(ends)]
        tracer._busy.add(records(cpu, ticks, 1024), SMS)

    tracer._launch = stamp
    readings = [tracer.read(lambda: cpu.observer(SimpleNamespace(grid=(SMS,)))) for _ in range(5)]
    busy_sms = [each.sm_efficiency / 100 * cpu.info.limits.multiprocessors for each in readings]
    assert busy_sms == pytest.approx([1 + (SMS - 1) / 2] * 5, rel=0.1)
    assert np.mean(busy_sms) == pytest.approx(1 + (SMS - 1) / 2, rel=0.04)
