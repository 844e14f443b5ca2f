"""From a slider's move to the panel's finished view: `python -m labkit.bench.slider [DEVICE]`.

Each move is to a point of sincos that has not been measured, so it runs, is checked and is timed.
It needs neither Jupyter nor a browser, and so leaves out the drawing.
"""

import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import closing

from labkit.experiment import LiveRunner
from labkit.experiment.registry import find_experiment
from labkit.ui.panel.live import Live
from labkit.ui.panel.session import Session
from labkit.ui.panel.state import State

_WIDTHS = (32, 64, 128, 256)
_SHAPES = [(1, 1), (2, 1), (2, 2), (1, 2)]  # by and bz; each is one move from the last


def delays_ms(runner: LiveRunner, size: int) -> Iterator[float]:
    """The first point is left out, since it starts the worker and compiles the kernel."""
    source = Live("sincos", runner, {"size": size})
    with closing(Session(State([source], source, at={"bx": 32, "by": 1, "bz": 1}))) as session:
        view = session.wait()
        for turn, (by, bz) in enumerate(_SHAPES):
            for bx in _WIDTHS[:: (-1) ** turn]:
                for name, value in {"bx": bx, "by": by, "bz": bz}.items():
                    if view.config[name] != value:
                        began = time.perf_counter()
                        session.send("slide", name=name, label=str(value))
                        view = session.wait()
                        if view.error or view.readings[0].value is None:
                            sys.exit(f"{view.config} was not measured: {view.error or view.point}")
                        yield 1e3 * (time.perf_counter() - began)


if __name__ == "__main__":
    live = LiveRunner(find_experiment("sincos"), next(iter(sys.argv[1:]), None))
    side = 128 if live.device.kind == "gpu" else 32
    delays = list(delays_ms(live, side))
    print(
        f"{live.device.name}, sincos at size {side}: median {statistics.median(delays):.0f} ms, "
        f"most {max(delays):.0f} ms, over {len(delays)} moves"
    )
