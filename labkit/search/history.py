"""What a strategy is given, and what it gives back."""

from collections.abc import Callable, Generator

import numpy as np
from numpy.typing import NDArray

from labkit.search.grid import Grid


class History:
    """The configurations tried so far, as rows of a grid, and their costs: NaN for a failure."""

    def __init__(self, grid: Grid, hints: NDArray[np.float64] | None = None) -> None:
        self.grid = grid
        self.hints = hints  # for each row, how well earlier results say it will do, from 0 to 1
        self.rows: list[int] = []
        self.costs: list[float] = []
        self.tried = np.zeros(grid.size, bool)

    def __len__(self) -> int:
        return len(self.rows)

    def record(self, row: int, cost: float) -> None:
        self.rows.append(row)
        self.costs.append(cost)
        self.tried[row] = True


# It takes a history and a seed, and yields untried rows. Each is in the history before the next is
# asked for, and none is asked for once all are tried. The history may start with trials in it.
Proposals = Generator[int, None, None]
Strategy = Callable[[History, int], Proposals]
