import heapq

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labkit.parallel import open_device_group
from labkit.parallel.dealing import Dealer, deal


def dealt(count, speeds):
    """Each member's pieces, and when the last one ends."""
    dealer = Dealer(count, len(speeds))
    pieces = [[first] for first in dealer.held]
    ends = sorted((len(own[0]) / speeds[member], member) for member, own in enumerate(pieces))
    while ends:
        now, member = heapq.heappop(ends)
        if piece := dealer.extend(member):
            pieces[member].append(piece)
            heapq.heappush(ends, (now + len(piece) / speeds[member], member))
    return pieces, now


@given(st.integers(0, 3000), st.lists(st.floats(0.01, 100), min_size=1, max_size=12))
def test_the_members_end_with_runs_that_follow_on(count, speeds):
    runs = [sorted(item for piece in own for item in piece) for own in dealt(count, speeds)[0]]
    assert [item for run in runs for item in run] == list(range(count))


def test_slow_members_hold_the_rest_up_only_a_little():
    speeds = [1, 0.7, 1, 1, 1.1, 0.65, 1, 0.9]
    ideal = 16_000 / sum(speeds)
    assert 2000 / min(speeds) > 1.4 * ideal  # with equal shares
    assert dealt(16_000, speeds)[1] < 1.12 * ideal


def test_each_device_works_through_what_it_is_said_to_have_taken(cpu):
    group, exchanges = open_device_group(cpu, 3), []
    marks = [device.zeros(500, np.uint8) for device in group.devices]

    def work(place, piece):
        yield
        group.devices[place].queue_write(marks[place], np.ones(len(piece)), piece.start)

    taken = deal(group.devices, 500, work, lambda: exchanges.append("finished"))
    assert [item for run in taken for item in run] == list(range(500))
    for device, own, run in zip(group.devices, marks, taken, strict=True):
        assert np.flatnonzero(device.download(own)).tolist() == list(run)
    assert exchanges == ["finished"]


def test_an_error_in_a_later_piece_reaches_the_caller(cpu):
    def work(place, piece):
        if 50 in piece:
            raise ValueError("no good")
        yield

    with pytest.raises(ValueError, match="no good"):
        deal(open_device_group(cpu, 2).devices, 100, work, None)
