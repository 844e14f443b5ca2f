"""Configurations drawn evenly, without replacement."""

import numpy as np

from labkit.search.history import History, Proposals


def random_sample(history: History, seed: int) -> Proposals:
    order = np.random.default_rng(seed).permutation(history.grid.size)
    yield from (int(row) for row in order if not history.tried[row])
