"""Which device takes which of the configurations that come next."""

from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from labkit.experiment.parameter import Config


@dataclass
class _Hand:
    size: int
    configs: deque[Config] = field(default_factory=deque)
    changed: bool = False  # since its device was last told


class Backlog:
    """Each device is dealt a hand, which its builders work on. One that runs out takes from the
    longest, so that all finish together."""

    def __init__(self) -> None:
        self._hands: dict[Hashable, _Hand] = {}
        self._coming: Iterator[Config] = iter(())
        self._returned: deque[Config] = deque()

    def __bool__(self) -> bool:
        if not self._returned and (config := next(self._coming, None)) is not None:
            self._returned.append(config)
        return bool(self._returned) or any(hand.configs for hand in self._hands.values())

    @property
    def room(self) -> int:
        return sum(hand.size for hand in self._hands.values())

    def replace(self, configs: Iterable[Config]) -> None:
        self._coming = iter(configs)
        self._returned.clear()
        for hand in self._hands.values():
            hand.configs.clear()
            hand.changed = True

    def join(self, device: Hashable, size: int) -> None:
        self._hands[device] = _Hand(size)

    def leave(self, device: Hashable) -> None:
        self._returned.extendleft(reversed(self._hands.pop(device).configs))

    def put_back(self, config: Config) -> None:
        self._returned.appendleft(config)

    def withdraw(self, config: Config) -> Hashable | None:
        """Take it out, if it is among the next. Gives the device that was building it."""
        self._deal()
        for device, configs in [
            (None, self._returned),
            *((device, hand.configs) for device, hand in self._hands.items()),
        ]:
            if config in configs:
                configs.remove(config)
                return device
        return None

    def take(self, device: Hashable) -> Config | None:
        self._deal()
        if own := self._hands[device].configs:
            return own.popleft()
        longest = max((hand.configs for hand in self._hands.values()), key=len)
        return longest.pop() if longest else None

    def news(self, device: Hashable) -> list[Config] | None:
        """Its hand, if that has grown or been replaced since it last asked."""
        hand = self._hands[device]
        changed, hand.changed = hand.changed, False
        return list(hand.configs) if changed else None

    def _deal(self) -> None:
        """Several at a time, since a device's builders plan anew whenever its hand changes."""
        low = [hand for hand in self._hands.values() if 2 * len(hand.configs) <= hand.size]
        while low := [hand for hand in low if len(hand.configs) < hand.size]:
            config = self._returned.popleft() if self._returned else next(self._coming, None)
            if config is None:
                return
            shortest = min(low, key=lambda hand: len(hand.configs))
            shortest.configs.append(config)
            shortest.changed = True
