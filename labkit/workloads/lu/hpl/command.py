"""labkit hpl."""

import io
import shlex
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from labkit.commands.common import Json, print_json
from labkit.commands.outputs import Overwrite, check_output, saving
from labkit.commands.stopping import stop_on_signal
from labkit.errors import LabError
from labkit.parallel.ranks import world
from labkit.workloads.lu.command import Panel, Runtime, Where, Workers, placement
from labkit.workloads.lu.hpl.input_file import HplInput, read_hpl_input
from labkit.workloads.lu.hpl.report import report
from labkit.workloads.lu.hpl.run import NOT_ACTED_ON, Skipped, Solved, all_tests, run_hpl
from labkit.workloads.lu.settings import choose

_STANDARD_OUTPUT, _STANDARD_ERROR = 6, 7


def command(
    file: Annotated[Path, typer.Argument(help="HPL's input file.")] = Path("HPL.dat"),
    runtime: Runtime = "native",
    workers: Workers = None,
    device: Where = "auto",
    panel: Panel = None,
    skip: Annotated[int, typer.Option(min=0, help="Tests that a stopped run has done.")] = 0,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Run the Linpack benchmark from an HPL.dat, alone or under mpiexec, in HPL's format."""
    ranks, options = world(), placement(runtime, workers, device, panel)
    solved: list[Solved] = []
    skipped: list[Skipped] = []

    def collected(outcomes: Iterator[Any]) -> Iterator[Any]:
        for outcome in outcomes:
            (solved if isinstance(outcome, Solved) else skipped).append(outcome)
            yield outcome
            output.save()

    with ranks.ending_together(), stop_on_signal(ranks) as stop:
        choose(1, **options)  # a bad option is refused before any output
        given = read_hpl_input(file)
        if skip >= (total := sum(1 for _ in all_tests(given))):
            raise LabError(f"--skip is {skip}, and {file} has only {total} tests.")
        output = _Output(given, file, as_json, overwrite)
        for line in report(given, collected(run_hpl(given, ranks, skip, stop, **options))):
            output.add(line)
        output.save()
    if ranks.rank:
        return
    if as_json:
        results, left_out = ([asdict(each) for each in cases] for cases in (solved, skipped))
        print_json({"results": results, "skipped": left_out, "not_acted_on": NOT_ACTED_ON})
    if (done := skip + len(solved) + sum(each.tests for each in skipped)) < total:
        again = f"labkit hpl {shlex.quote(str(file))} --skip={done}"
        print(f"Stopped after {done} of {total} tests. To go on: {again}", file=sys.stderr)
        raise typer.Exit(stop.status)
    if not all(each.passed for each in solved):
        raise typer.Exit(1)


class _Output:
    """Where the input file sends the report. What goes to a file is shown too."""

    def __init__(self, given: HplInput, file: Path, as_json: bool, overwrite: bool) -> None:
        self._shown = (
            sys.stderr if as_json or given.output_device == _STANDARD_ERROR else sys.stdout
        )
        to_file = given.output_device not in (_STANDARD_OUTPUT, _STANDARD_ERROR)
        self._path = Path(given.output_name) if to_file else None
        self._text, self._overwrite = io.StringIO(), overwrite
        if self._path:
            try:
                check_output(self._path, file)
            except LabError as error:
                raise LabError(f"{error} The third line of {file} names the output.") from None

    def add(self, line: str) -> None:
        if world().rank == 0:
            print(line, file=self._shown, flush=True)
            print(line, file=self._text)

    def save(self) -> None:
        """All of it afresh, so that even a killed run leaves every finished test, and no half."""
        if self._path and world().rank == 0:
            with saving(self._path, self._overwrite) as draft:
                draft.write_text(self._text.getvalue(), encoding="utf-8")
            self._overwrite = True  # the file is now this run's own
