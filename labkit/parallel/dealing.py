"""Dealing a line of work out while it runs, so that members which turn out slow get less of it."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

from labkit.parallel.clock import Exchange
from labkit.parallel.device_group import DeviceGroup, even_shares

# A piece is this part of the gap that it comes from, but no less than that of an equal share.
_PARTS_OF_A_GAP, _PARTS_OF_A_SHARE = 3, 16
_ASKING, _ANSWERING = 7001, 7002  # MPI tags
_POLL_SECONDS = 5e-4  # any shorter, and waking takes much of a core

# Given a device's place in this process and a piece, it queues kernels. It yields to wait for them.
Work = Callable[[int, range], Iterator[object]]


class Dealer:
    """A member starts on half of an equal share, which grows until it meets its neighbours'.

    So each ends with one run of the items, and the runs follow on.
    """

    def __init__(self, count: int, members: int) -> None:
        self._count, self._least = count, count // (members * _PARTS_OF_A_SHARE) + 1
        half = count // (2 * members)
        starts = [share.start + half // 2 for share in even_shares(count, members)]
        starts[0], starts[-1] = 0, count - half
        self.held = [range(start, start + half) for start in starts]

    def extend(self, member: int) -> range:
        """The member's next piece, from its wider gap. It is empty once both gaps have closed."""
        held, own = self.held, self.held[member]
        before = own.start - (held[member - 1].stop if member else 0)
        after = (held[member + 1].start if member + 1 < len(held) else self._count) - own.stop
        gap = max(before, after)
        size = min(max(gap // _PARTS_OF_A_GAP, self._least), gap)
        piece = (
            range(own.start - size, own.start)
            if before > after
            else range(own.stop, own.stop + size)
        )
        held[member] = _joined(own, piece)
        return piece


def _joined(one: range, other: range) -> range:
    return range(min(one.start, other.start), max(one.stop, other.stop))


def deal(group: DeviceGroup, count: int, work: Work, meanwhile: Exchange | None) -> list[range]:
    """Work through `count` items, and return those that each of this process's devices took.

    Each device has a thread that asks rank 0 for its next piece. `meanwhile` is called once.
    """
    dealer, ranks = Dealer(count, group.size), group.ranks
    turn = threading.Lock()  # at the dealer on rank 0, and at MPI on the others

    def draw(member: int) -> range:
        with turn:
            if ranks.rank == 0:
                return dealer.extend(member)
            piece: range = ranks.communicator.sendrecv(member, 0, _ASKING, None, 0, _ANSWERING)
            return piece

    def drive(place: int, taken: range, stages: Iterator[object]) -> range:
        device = group.devices[place]
        while True:
            device.synchronize()
            for _ in stages:
                device.synchronize()
            device.synchronize()
            if not (piece := draw(group.members[place])):
                return taken
            taken, stages = _joined(taken, piece), work(place, piece)

    firsts = dealer.held[group.members.start : group.members.stop]
    begun = [work(place, piece) for place, piece in enumerate(firsts)]
    for stages in begun:
        next(stages, None)  # whatever must be compiled is compiled by this thread alone
    with ThreadPoolExecutor(len(firsts)) as threads:
        with turn if ranks.rank else nullcontext():
            shares = threads.map(drive, range(len(firsts)), firsts, begun)
            if meanwhile:
                meanwhile()
        if ranks.rank == 0:
            _serve(group, draw)
        return list(shares)


def _serve(group: DeviceGroup, draw: Callable[[int], range]) -> None:
    """Answer the other ranks, until all their members are done. A blocking wait would spin."""
    communicator, working = group.ranks.communicator, group.size - len(group.devices)
    while working:
        if not communicator.iprobe(tag=_ASKING):
            time.sleep(_POLL_SECONDS)
            continue
        piece = draw(member := communicator.recv(tag=_ASKING))
        communicator.send(piece, member // len(group.devices), _ANSWERING)
        working -= not piece
