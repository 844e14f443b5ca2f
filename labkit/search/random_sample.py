"""Configurations drawn evenly, without replacement."""

import numpy as np

from labkit.search.history import History, Proposals


def random_sample(history: History, seed: int) -> Proposals:
    return history.in_turn(np.random.default_rng(seed).permutation(history.grid.size))
