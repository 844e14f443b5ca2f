"""Which elements one warp touches."""

import numpy as np
from numpy.typing import NDArray

from labkit.ui.figure import COLOURS, Figure, new_figure

SECTOR_BYTES = 32  # the least that a GPU reads from memory


def sector_use(elements: NDArray[np.int64], itemsize: int) -> tuple[int, float]:
    """For one load: the sectors that it fetches, and the share of their bytes that it uses."""
    wanted = np.unique(elements[elements >= 0])
    sectors = len(np.unique(wanted * itemsize // SECTOR_BYTES))
    return sectors, len(wanted) * itemsize / (sectors * SECTOR_BYTES)


def warp_figure(accesses: NDArray[np.int64], itemsize: int) -> Figure:
    """`accesses` is indexed by load, lane and place in the vector, with -1 for an idle lane."""
    sectors, used = sector_use(accesses[0], itemsize)
    figure = new_figure(
        f"One warp's first load fetches {sectors} × {SECTOR_BYTES} bytes, and uses {used:.0%}",
        "Modelled from the kernel's indexing",
        x="index of the element",
        y="lane",
    )
    lanes = np.indices(accesses.shape[1:])[0]
    # The first load goes on top.
    for load, elements in reversed(list(enumerate(accesses))):
        figure.add_scatter(
            x=elements[elements >= 0],
            y=lanes[elements >= 0],
            name=f"load {load + 1}",
            mode="markers",
            marker={"symbol": "square", "size": 5, "color": COLOURS[load]},
        )
    figure.update_layout(height=320, legend_traceorder="reversed")
    return figure
