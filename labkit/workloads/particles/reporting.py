"""What the commands that run particles print: their progress, and the report at the end."""

import math
import sys
import time
import warnings
from typing import Any

from labkit.commands.common import print_json
from labkit.parallel import TimeSplit, world
from labkit.workloads.particles import Particles
from labkit.workloads.particles.progress import BlockProgress, ProgressCallback, StepProgress
from labkit.workloads.particles.run import Run

_PROGRESS = {
    StepProgress: "{steps:,} steps, the last of {step:.2g}",
    BlockProgress: "{block_steps:,} block steps, shortest step {shortest_step:.2g}",
}
_WORK = {
    "steps": "{steps:,} steps",
    "block_steps": "{block_steps:,} block steps and {pairs:.3g} pairs",
}


def progress_line(until: float | None, doing: str = "") -> ProgressCallback:
    """One line that a terminal redraws. Logs and MPI jobs get a new one every few seconds."""
    is_terminal = sys.stderr.isatty()
    shown = -math.inf

    def show(now: StepProgress | BlockProgress) -> None:
        nonlocal shown
        arrived = until is not None and now.time >= until
        is_due = arrived or time.monotonic() - shown > (0.2 if is_terminal else 5)
        if is_due and world().rank == 0:
            shown = time.monotonic()
            goal = "" if until is None else f" of {until:g}"
            line = f"t = {now.time:.6g}{goal}, {doing}{_PROGRESS[type(now)].format(**vars(now))}"
            redrawn = is_terminal and not arrived
            print(
                f"{line:<79}" if is_terminal else line,
                end="\r" if redrawn else "\n",
                file=sys.stderr,
            )

    return show


def gravity_notes(start: Particles, given: float | None) -> list[str]:
    """Where G came from, for a Gadget file that labkit did not write."""
    if given is not None or "BoxSize" not in start.header or set(start.settings) - {"gravity"}:
        return []
    if "gravity" in start.settings:
        return [f"G = {start.settings['gravity']:g} is the file's own."]
    return [
        "The file states no units, so G = 1. If they are Gadget's usual kpc, 1e10 suns and km/s, "
        "give --gravity 43007.1."
    ]


def report_on(run: Run, before: Any, split: TimeSplit) -> dict[str, Any]:
    """What every method reports. `before` is the energy at the start."""
    after, group = run.energy() if run.progress.steps else before, run.device_group
    # The total can be near zero while its parts are not.
    scale = max(abs(before.total), *(abs(part) / 100 for part in vars(before).values())) or 1
    return {
        "particles": len(run.particles),
        "time": run.particles.time,
        "energy_start": before.total,
        "energy_end": after.total,
        "energy_error": abs(after.total - before.total) / scale,
        **vars(after),
        **vars(split),
        "device": group.devices[0].info.name,
        "devices": group.size,
        "ranks": group.ranks.size,
        "notes": [f"{group.sharing}, so these times show no speed-up."] if group.sharing else [],
    }


def tell(report: dict[str, Any], json: bool, doubtful_error: float, remedy: str) -> None:
    """Print the report, with a warning if the energy changed by more than `doubtful_error`."""
    if world().rank > 0:
        return
    if (error := report["energy_error"]) > doubtful_error:
        doubt = f"the energy changed by {error:.1e} of itself, so do not trust this run."
        warnings.warn(f"{doubt} {remedy}", stacklevel=1)
    if json:
        print_json(report)
        return
    times = "{kernel_ms:,.0f} ms in kernels, {transfer_ms:,.0f} in transfers, "
    times += "{host_ms:,.0f} on the host"
    lines = [
        "{particles:,} particles at t = {time:g}, on {devices} × {device}",
        "energy {energy_start:.12g} → {energy_end:.12g}, a relative change of {energy_error:.1e}",
        *(f"{work}: {times}" for key, work in _WORK.items() if report.get(key)),
    ]
    if "thermal" in report:
        lines.append("kinetic {kinetic:.6g}, thermal {thermal:.6g}, potential {potential:.6g}")
    print(*(line.format(**report) for line in lines), *report["notes"], sep="\n")
