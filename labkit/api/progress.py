"""A progress bar on standard error, shown only to a person at a terminal or in a notebook."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress

# In a notebook each bar leaves a gap behind, so a loop of quick calls must show none.
_PATIENCE_S = 1.0


@contextmanager
def progress(description: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes how much is done."""
    console, due = Console(stderr=True), time.monotonic() + _PATIENCE_S
    bar = Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not (console.is_terminal or console.is_jupyter),
    )
    task = bar.add_task(escape(description), total=total)

    def report(done: float) -> None:
        bar.update(task, completed=done)
        if time.monotonic() > due:
            bar.start()

    try:
        yield report
    finally:
        bar.stop()
