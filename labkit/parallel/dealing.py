"""Dealing a line of work out while it runs, so that members which turn out slow get less of it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from labkit.devices import Device
from labkit.parallel.clock import Exchange
from labkit.parallel.device_group import even_shares

# A piece is this part of the gap that it comes from, but no less than that of an equal share.
_PARTS_OF_A_GAP, _PARTS_OF_A_SHARE = 3, 16

# Given a device's place and a piece, it queues kernels. It yields to wait for them.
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
        held[member] = range(min(own.start, piece.start), max(own.stop, piece.stop))
        return piece


def deal(
    devices: Sequence[Device], count: int, work: Work, meanwhile: Exchange | None
) -> list[range]:
    """Work through `count` items, and return those that each device took.

    Each device has a thread that draws its next piece. `meanwhile` is called once.
    """
    dealer, turn = Dealer(count, len(devices)), threading.Lock()

    def drive(place: int, stages: Iterator[object]) -> None:
        device = devices[place]
        while True:
            device.synchronize()
            for _ in stages:
                device.synchronize()
            device.synchronize()
            with turn:
                piece = dealer.extend(place)
            if not piece:
                return
            stages = work(place, piece)

    begun = [work(place, piece) for place, piece in enumerate(dealer.held)]
    for stages in begun:
        next(stages, None)  # whatever must be compiled is compiled by this thread alone
    with ThreadPoolExecutor(len(devices)) as threads:
        driven = threads.map(drive, range(len(devices)), begun)
        if meanwhile:
            meanwhile()
        list(driven)  # raises a thread's error
    return dealer.held
