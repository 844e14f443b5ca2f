"""Every configuration, in the space's own order."""

import numpy as np

from labkit.search.history import History, Proposals


def brute_force(history: History, seed: int) -> Proposals:
    return history.in_turn(np.arange(history.grid.size))
