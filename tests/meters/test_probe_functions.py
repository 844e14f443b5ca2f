"""The counting in kernels/probes.ptx, against plain sets and against known patterns."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.meters.warp import Warp

GLOBAL, SHARED_STORE, SHARED_LOAD, ATOMIC, COMBINED = 0, 1, 3, 4, 8
LANES = np.arange(32)
indices = st.lists(st.integers(0, 300), min_size=32, max_size=32)
subsets = st.sets(st.integers(0, 31), min_size=1)


def tallied(addresses, shift, how, active=range(32), present=range(32)):
    warp = Warp(sorted(present), sm=32)
    warp.call("labkit_access", 0, addresses, [lane in active for lane in range(32)], shift, how)
    return warp.words(1)


@given(indices, st.integers(0, 4), subsets, subsets)
def test_a_global_request_counts_its_sectors_and_lines(elements, shift, active, present):
    addresses = 2**33 + (np.array(elements) << shift)
    used = addresses[sorted(active & present)].tolist()
    requests, lanes, sectors, ideal, lines, *_ = tallied(addresses, shift, GLOBAL, active, present)
    assert (requests, lanes) == (bool(used), len(used))
    assert (sectors, lines) == (len({a // 32 for a in used}), len({a // 128 for a in used}))
    assert ideal == np.ceil((len(set(used)) << shift) / 32)


@given(st.lists(st.integers(0, 40), min_size=32, max_size=32), st.integers(2, 3), subsets)
def test_atomics_on_one_address_take_turns_that_each_move_their_sectors(elements, shift, active):
    addresses = 2**33 + (np.array(elements) << shift)
    waiting, turns, sectors = Counter(addresses[sorted(active)].tolist()), 0, 0
    while waiting:
        turns, sectors = turns + 1, sectors + len({a // 32 for a in waiting})
        waiting -= Counter(set(waiting))
    words = tallied(addresses, shift, GLOBAL | ATOMIC, active)
    assert (words[2], words[5]) == (sectors, turns)


def test_an_atomic_that_the_assembler_combines_takes_one_turn():
    assert tallied(4096 + LANES * 0, 2, GLOBAL | ATOMIC | COMBINED)[:6] == [1, 32, 1, 1, 1, 1]


@given(indices, st.integers(0, 4), subsets)
def test_a_shared_store_takes_a_pass_for_each_word_in_the_fullest_bank(elements, shift, active):
    addresses, together = np.array(elements) << shift, min(32, 128 >> shift)
    passes = groups = 0
    for first in range(0, 32, together):
        used = [addresses[lane] for lane in range(first, first + together) if lane in active]
        words = {(a + byte) // 4 for a in used for byte in range(1 << shift)}
        passes += max(Counter(word % 32 for word in words).values(), default=0)
        groups += bool(used)
    assert tallied(addresses, shift, SHARED_STORE, active)[2:4] == [passes, groups]


@pytest.mark.parametrize(
    ("addresses", "shift", "passes", "ideal"),
    [
        (LANES * 4, 2, 1, 1),
        (LANES * 128, 2, 32, 1),
        (LANES * 132, 2, 1, 1),
        (LANES * 0, 2, 1, 1),
        (LANES * 8, 3, 2, 2),
        (LANES // 2 * 8, 3, 1, 1),
        (LANES * 16, 4, 4, 4),
        (LANES * 0, 4, 2, 2),
        (LANES * 64, 4, 16, 4),
    ],
)
def test_textbook_loads_from_shared_memory(addresses, shift, passes, ideal):
    assert tallied(addresses, shift, SHARED_LOAD)[2:4] == [passes, ideal]


def test_the_first_request_of_each_size_is_kept_whole():
    warp = Warp()
    for stride in (4, 128, 256):
        warp.call("labkit_access", 0, 4096 + LANES * stride, 31 + (stride > 4) > LANES, 2, GLOBAL)
    samples = np.reshape(warp.words(1)[256:472], (6, 36))[:, :32]
    assert samples[2].tolist() == [*(4097 + LANES[:31] * 4), 0]
    assert samples[5].tolist() == (4097 + LANES * 128).tolist()


@given(subsets, st.integers(0, 32))
def test_a_block_counts_its_lanes_and_whether_they_part(present, taken_below):
    warp = Warp(sorted(present))
    warp.call("labkit_block", 0, taken_below > LANES)
    parted = min(present) < taken_below <= max(present)
    assert warp.words(1)[:3] == [1, len(present), parted]
