"""Every configuration, in the space's own order."""

from labkit.search.history import History, Proposals


def brute_force(history: History, seed: int) -> Proposals:
    yield from (row for row in range(history.grid.size) if not history.tried[row])
