"""The default strategy: a model of the landscape alternates between scouting and climbing.

GPU landscapes are smooth plateaus with narrow peaks, where a compiler or a cache happens to do
well. Always taking the model's favourite polishes the plateau and misses the peaks. So a scouting
step takes, of the configurations that the model rates highly, the one least like any tried; and a
climbing step takes the most promising neighbour of the best. It climbs while that pays, and
otherwise mostly scouts.

Steps are chosen a batch at a time, so that they can be built together. The next few steps hardly
depend on a cost unless it is a new best. When it is, the rest of the batch is chosen again.

Each choice depends only on the history, the seed and the number of builders, so a resumed run goes
on as if never stopped.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special
from threadpoolctl import ThreadpoolController

from labkit.search.grid import Axis, Rows
from labkit.search.history import History, Proposals
from labkit.search.surrogate import Floats, Surrogate, alignment

_POOL = 800  # configurations drawn for one choice
_OPENING = 8  # trials spread over the space before there is anything to model
_OPENED = 0.25  # the share of the pool, the most aligned, that they come from
_SCOUTED = 0.05  # the best share of the pool, by the model
_ALIGNED_BONUS = 0.75  # standard deviations expected of each aligned size, until trials say more
_WARP = 32
_FEW_VALUES = 4  # a parameter with no more tends to pick the code, and others the launch
_SETTLED = 20  # trials; before this a new best says little
_PROGRESS, _PATIENCE = 0.02, 5  # a gain of this share earns this many climbing steps
_CLIMB_EVERY = 4  # trials, where there is no progress
_LEADERS = 4
_MOST_IN_BATCH = 15
_LEARN_EVERY = 4  # trials
_MOST_MODELLED = 128  # trials, which bounds the time of a choice
_MOST_REMEMBERED = 2_000


def guided(history: History, seed: int) -> Proposals:
    chooser, threads = _Chooser(history, seed), ThreadpoolController()
    while True:
        batch = _batch(history)
        # The matrices are small, so BLAS's threads would only wait for each other.
        with threads.limit(limits=1, user_api="blas"):
            rows = chooser.choose(batch)
        for row in history.in_turn(rows):
            yield row
            if _batch(history) != batch:
                break


def _batch(history: History) -> range:
    """The places in the history of the batch that is under way. A gain starts a new one."""
    if len(history) < _OPENING:
        return range(min(_OPENING, history.grid.size))
    best = np.fmin.accumulate(history.costs)
    gains = np.flatnonzero(best[:-1] - best[1:] > _PROGRESS * np.abs(best[1:])) + 2
    size = min(history.width, _MOST_IN_BATCH)
    start = len(history) - (len(history) - gains.max(initial=_OPENING)) % size
    return range(start, min(start + size, history.grid.size))


class _Chooser:
    def __init__(self, history: History, seed: int) -> None:
        self._history, self._grid, self._seed = history, history.grid, seed
        self._model = Surrogate(self._grid, history.hints)
        self._learnt_from = 0
        self._neighbours: dict[int, Rows] = {}
        self._bonus = np.zeros(self._grid.size, np.float32)
        for axis in self._grid.axes:
            if (aligned := _aligned(axis)) is not None:
                self._bonus += _ALIGNED_BONUS * aligned[axis.codes]

    def choose(self, batch: range) -> Rows:
        """The rest of a batch, from the costs that were known when it began."""
        history = self._history
        self._costs = np.array(history.costs[: batch.start])
        self._rows, self._taken = history.rows.copy(), history.tried.copy()
        for place in range(len(history), batch.stop):
            row = self._next(np.random.default_rng([self._seed, place]))
            self._rows.append(row)
            self._taken[row] = True
        return np.array(self._rows[len(history) :])

    def _next(self, random: np.random.Generator) -> int:
        known, pool = len(self._costs), self._pool(random)
        if not np.isfinite(self._costs).any():
            return self._opening(pool)
        if self._learnt_from != (count := known - known % _LEARN_EVERY):
            rows, scores = self._evidence(count)
            self._model.learn(rows, scores - self._expected(rows, rows))
            self._learnt_from = count
        rows, scores = self._evidence(known)
        near = self._near(rows[:_LEADERS]) if self._climbing() else pool[:0]
        wanted = random.permutation(near)[:_POOL] if len(near) else pool
        mean, deviation = self._model.predict(rows, scores - self._expected(rows, rows), wanted)
        mean = mean + self._expected(wanted, rows)
        if len(near):
            return int(wanted[_expected_improvement(mean - scores[0], deviation).argmax()])
        promising = _top(pool, mean, _SCOUTED)
        return int(promising[self._crowding(promising).argmin()])

    def _expected(self, rows: Rows, tried: Rows) -> Floats:
        """The score that alignment alone would give, on a scale where those tried average zero."""
        return self._bonus[rows] - self._bonus[tried].mean()

    def _climbing(self) -> bool:
        best, place = np.fmin.accumulate(self._costs), len(self._rows)
        stalled = place - 1 - np.argmax(best - best[-1] <= _PROGRESS * abs(best[-1]))
        return bool(stalled < _PATIENCE and place >= _SETTLED) or place % _CLIMB_EVERY == 0

    def _crowding(self, rows: Rows) -> Floats:
        """How like those tried each is. Other code may hide a peak; another launch seldom does."""
        tried = np.array(self._rows[-_MOST_REMEMBERED:])
        distance = np.zeros((len(rows), len(tried)), np.float32)
        for axis in self._grid.axes:
            weight = 2 if len(axis.values) <= _FEW_VALUES else 0.3
            distance += np.float32(weight) * (axis.codes[rows, None] != axis.codes[tried])
        crowding: Floats = np.exp(-distance).sum(axis=1)
        return crowding

    def _pool(self, random: np.random.Generator) -> Rows:
        tried = self._taken
        if len(tried) > 4 * max(_POOL, len(self._rows)):
            drawn = random.choice(len(tried), _POOL, replace=False)
            return drawn[~tried[drawn]]
        return random.permutation(np.flatnonzero(~tried))[:_POOL]

    def _opening(self, pool: Rows) -> int:
        """One that shares the fewest values with those tried, so that every value gets a turn."""
        hints, early = self._history.hints, len(self._rows) < _OPENING
        if early and hints is not None:
            pool = _top(pool, hints[pool], _SCOUTED)
        elif early:
            pool = _top(pool, self._bonus[pool], _OPENED)
        recent = np.array(self._rows[-_MOST_MODELLED:], np.intp)
        return int(pool[self._grid.differences(pool[:200], recent).sum(axis=1).argmax()])

    def _evidence(self, count: int) -> tuple[Rows, Floats]:
        """Of the first `count` trials, those to model, the best first, and their scores."""
        costs = self._costs[:count]
        order = np.argsort(costs, kind="stable")
        if count > _MOST_MODELLED:
            half = _MOST_MODELLED // 2
            order = np.append(order[:half], order[np.linspace(half, count - 1, half).astype(int)])
        return np.array(self._rows)[order], _scores(costs[order])

    def _near(self, leaders: Rows) -> Rows:
        """The untried neighbours of the first leader that has any."""
        for leader in leaders.tolist():
            if leader not in self._neighbours:
                differences = self._grid.differences(slice(None), np.array([leader]))[:, 0]
                # Under a constraint such as a fixed product, no parameter can change alone.
                least = differences[differences > 0].min()
                self._neighbours[leader] = np.flatnonzero(differences == least)
            near = self._neighbours[leader]
            if len(untried := near[~self._taken[near]]):
                return untried
        return leaders[:0]


def _aligned(axis: Axis) -> NDArray[np.bool_] | None:
    """Which values are powers of two, and of a size that spans warps, whole warps too."""
    powers = alignment(axis)
    if powers is not None and (whole := powers & (axis.values >= _WARP)).sum() > 1:
        return whole
    return powers


def _top(rows: Rows, merit: Floats, share: float) -> Rows:
    return rows[np.argsort(-merit, kind="stable")[: max(3, int(share * len(rows)))]]


def _scores(costs: NDArray[np.float64]) -> Floats:
    """Higher is better. Ranks tell the slow ones apart, and ratios show how far a leader leads."""
    ranks = pd.Series(costs).rank(na_option="bottom").to_numpy()
    scores = _standardised(-special.ndtri((ranks - 0.5) / len(costs)))
    costs = np.nan_to_num(costs, nan=max(costs[np.isfinite(costs)], default=0))
    gains = costs.min() / costs if costs.min() > 0 else -costs / (np.abs(costs).max() or 1)
    return _standardised(scores + _standardised(gains))


def _standardised(values: Floats) -> Floats:
    return (values - values.mean()) / (values.std() + 1e-12)


def _expected_improvement(lead: Floats, deviation: Floats) -> Floats:
    z = lead / deviation
    return deviation * (z * special.ndtr(z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi))
