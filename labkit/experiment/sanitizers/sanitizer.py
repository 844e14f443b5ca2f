"""Running one configuration under a sanitizer, for as many of its blocks as the time allows."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from labkit.devices import DeviceInfo
from labkit.errors import LabError
from labkit.experiment.experiment import Experiment
from labkit.experiment.parameter import Config
from labkit.experiment.process import Worker, WorkerLost

_START_S = 60  # to start, compile and send the arrays
_FIRST_BLOCKS = 4
_MOST_GROWTH = 64


@dataclass(frozen=True)
class Fault:
    what: str
    file: str = ""
    line: int | None = None


@dataclass(frozen=True)
class Sanitizer:
    name: str
    looks_for: str
    command: Sequence[str]  # goes before the worker's own
    device: DeviceInfo | str  # as the worker is to open it
    first_fault: Callable[[str], Fault | None]  # in the tool's output
    own_failure: Callable[[str], str | None]  # why the tool could not do its job
    environment: Mapping[str, str] = field(default_factory=dict)
    last_words: str | None = None  # what it prints when it will report no more
    # What counts as a fault only if those words came before even the first blocks were done.
    in_doubt: Callable[[str], Fault | None] = lambda output: None


@dataclass(frozen=True)
class Report:
    covered: str  # a sentence
    fault: Fault | None = None


def sanitize(
    tool: Sanitizer,
    experiment: Experiment,
    config: Config,
    seconds: float,
    started: Callable[[Worker], None],
) -> Report:
    """It begins with a few blocks, since a tool may report nothing of a launch that is cut
    short."""
    worker, reached, trouble = None, "", ""
    try:
        started(worker := Worker(under=tool.command, environment=tool.environment))
        worker.call("open", experiment, tool.device, True, timeout_s=_START_S)
        worker.call("make_ready", config, timeout_s=_START_S)
        blocks, deadline = _FIRST_BLOCKS, time.monotonic() + seconds
        while not tool.first_fault(worker.output()):
            left_s = deadline - time.monotonic()
            ran, total, taken_s = worker.call("run_some", blocks, timeout_s=max(left_s, 0.1))
            if tool.last_words and tool.last_words in worker.output():
                trouble = "it made too many reports of things that are no fault"
                break
            reached = (
                "the whole run"
                if ran == total
                else f"{ran:,} of the {total:,} blocks, from both ends of the grid"
            )
            growth = min((deadline - time.monotonic()) / taken_s / 2, _MOST_GROWTH)
            if ran == total or growth < 2:
                break
            blocks = int(ran * growth)
        worker.finish()
    except (WorkerLost, LabError, OSError) as error:
        late = getattr(error, "status", "") == "timeout"
        trouble = f"it needs more than {seconds:.3g} s; give vet more time" if late else str(error)
    finally:
        if worker:
            worker.close()
    output = worker.output() if worker else ""
    flooded = not reached and tool.last_words and tool.last_words in output
    if fault := tool.first_fault(output) or (tool.in_doubt(output) if flooded else None):
        return Report(f"{tool.name} found a fault.", fault)
    if (failure := tool.own_failure(output)) or not reached:
        why = " ".join((failure or trouble).split())[:300].rstrip(".")
        return Report(
            f"{tool.name} did not finish, so it is not checked for {tool.looks_for}: {why}."
        )
    return Report(f"{tool.name} found no {tool.looks_for} in {reached}.")
