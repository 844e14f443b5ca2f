"""What a strategy is given, and what it gives back."""

from collections.abc import Callable, Generator

import numpy as np
from numpy.typing import NDArray

from labkit.search.grid import Grid, Rows


class History:
    """The configurations tried so far, as rows of a grid, and their costs: NaN for a failure.

    `width` builds can run at once. So that they do, a strategy tells `ahead` the rows that it
    expects to propose next, in order, and tells it again when it changes its mind.
    """

    def __init__(
        self,
        grid: Grid,
        hints: NDArray[np.float64] | None = None,
        width: int = 1,
        ahead: Callable[[Rows], None] = lambda rows: None,
    ) -> None:
        self.grid, self.width, self.ahead = grid, width, ahead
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

    def in_turn(self, rows: Rows) -> "Proposals":
        """Announce those of `rows` that are untried, and propose them."""
        untried = rows[~self.tried[rows]]
        self.ahead(untried)
        yield from map(int, untried)


# It takes a history and a seed, and yields untried rows. Each is in the history before the next is
# asked for, and none is asked for once all are tried. The history may start with trials in it.
Proposals = Generator[int, None, None]
Strategy = Callable[[History, int], Proposals]
