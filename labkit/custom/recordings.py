"""The kernels that the lesson on your own kernel defines, recorded from its own cells."""

import json
import linecache
from typing import Any

from labkit.experiment.recording import Recording
from labkit.folders import NOTEBOOKS

LESSON = NOTEBOOKS / "04-your-own-kernel.ipynb"
_SIDE = 4096


def run_cells(*tags: str) -> dict[str, Any]:
    """Run the lesson's cells that have one of these tags, and return what they define."""
    defined: dict[str, Any] = {"__name__": "__main__"}
    for number, cell in enumerate(json.loads(LESSON.read_text(encoding="utf-8"))["cells"]):
        if set(tags) & set(cell["metadata"].get("tags", ())):
            source, name = "".join(cell["source"]) + "\n", f"<cell {number}>"
            # As in Jupyter, so that a kernel's source can be found, shown and hashed.
            linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
            exec(compile(source, name, "exec"), defined)
    return defined


def lesson_recordings() -> list[Recording]:
    defined = run_cells("definition")
    titles = {
        "transpose": "A tiled transpose in Numba",
        "stencil": "A five-point stencil in CUDA C",
    }
    return [
        Recording(f"custom-{name}", title, defined[name](_SIDE), [{}])
        for name, title in titles.items()
    ]
