import itertools
import math

import pytest

from labkit.errors import LabError
from labkit.workloads.sincos.experiment import Sincos
from labkit.workloads.sincos.recordings import talk_rows

LAUNCH = ["gx", "gy", "gz", "bx", "by", "bz"]


@pytest.fixture
def space(cpu):
    return Sincos().space(cpu.info)


@pytest.mark.parametrize(("size", "count"), [(64, 3731), (128, 6720), (320, 45426)])
def test_the_one_loop_space_is_the_talks(space, size, count):
    found = space.configurations({"size": size, "loops": 1})
    assert len(found) == len(found.drop_duplicates()) == count


@pytest.mark.parametrize(("size", "loops"), [(8, 0), (24, 1), (96, 2)])
def test_the_space_equals_a_filtered_product(space, size, loops):
    threads = size ** (3 - loops)
    sides = [d for d in range(1, threads + 1) if threads % d == 0]
    blocks = [
        b for b in itertools.product(sides, repeat=3) if math.prod(b) % 32 == 0 and b[2] <= 64
    ]
    expected = {
        (*grid, *block)
        for block in blocks
        if math.prod(block) <= min(1024, threads)
        for grid in itertools.product(sides[:10], repeat=3)
        if math.prod(grid + block) == threads
    }
    found = space.configurations({"size": size, "loops": loops})
    assert set(found[LAUNCH].itertuples(index=False, name=None)) == expected


def test_three_loops_get_one_padded_warp(space):
    found = space.configurations({"loops": 3})
    assert set(found[LAUNCH].prod(axis=1)) == {32}


def test_cover_is_the_smallest_grid_that_covers(space):
    found = space.configurations({"size": 97, "fit": "cover"})
    spare = found[LAUNCH].prod(axis=1) - 97**2
    assert ((spare >= 0) & (spare < found[LAUNCH[3:]].prod(axis=1))).all()


def test_the_talks_rows_are_valid_except_those_without_a_loop(space):
    rows = talk_rows()
    assert len(rows) == 26
    for row in rows:
        if row["loops"]:
            assert space.violation(row) is None
        else:
            assert "has 102,400 threads, and the work needs 32,768,000" in space.violation(row)


def test_the_grid_follows_the_block(space):
    config = talk_rows()[3] | {"bx": 2, "backend": "opencl"}
    followed = space.followed(config, "bx")
    assert followed == config | {"gx": 160} or followed == config | {"gy": 5}


@pytest.mark.parametrize(
    ("selection", "words"),
    [
        ({"size": 97}, "empty.*fit=cover"),
        ({"bx": 64, "by": 32}, "2,048 threads, and the most is 1024"),
        ({"bx": 3, "by": 1, "bz": 1}, "not a multiple of 32"),
        ({"size": [64, 20000]}, "size=20000.*needs 128,000.0 GB of memory"),
        ({"items": 4}, "kernel=tuned"),
        ({"sise": 4}, "unknown parameter 'sise'. Did you mean 'size'"),
        ({"size": 0}, "size=0 is not allowed"),
        ({"size": 6.5}, "whole numbers"),
    ],
)
def test_a_bad_selection_names_the_cause(space, selection, words):
    with pytest.raises(LabError, match=words):
        space.configurations(selection)
