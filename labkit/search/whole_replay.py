"""A replay that gives every recorded trial of a configuration, and not the first alone."""

from collections import Counter
from dataclasses import replace

from labkit.experiment import Config, Replay, Results, Trial
from labkit.experiment.results import Key


class WholeReplay(Replay):
    """Gives a configuration's trials in turn, so that a search learns all that the file knows."""

    def __init__(self, results: Results) -> None:
        super().__init__(results)
        frame = results.frame
        self._strategies = frame["strategy"].to_numpy()
        self._places: dict[Key, list[int]] = {}
        for place, key in enumerate(frame[list(results.header.parameters)].itertuples(False, None)):
            self._places.setdefault(key, []).append(place)
        self._given: Counter[Key] = Counter()

    def strategies(self, config: Config) -> list[str]:
        """That of each trial that it has to give."""
        places = self._places.get(self.results.key(config), ())
        return [self._strategies[place] for place in places] or [""]

    def measure(self, config: Config, **_: object) -> Trial:
        if not (places := self._places.get(key := self.results.key(config))):
            return super().measure(config)
        place = places[self._given[key] % len(places)]
        self._given[key] += 1
        return replace(self.results.trial(place), origin=self.header.origin)
