"""labkit hpl."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

from labkit.commands.common import Json, print_json
from labkit.errors import LabError
from labkit.parallel.ranks import world
from labkit.workloads.lu.command import Panel, Runtime, Where, Workers, placement
from labkit.workloads.lu.hpl.input_file import HplInput, read_hpl_input
from labkit.workloads.lu.hpl.report import report
from labkit.workloads.lu.hpl.run import NOT_ACTED_ON, Skipped, Solved, run_hpl
from labkit.workloads.lu.settings import choose

_STANDARD_OUTPUT, _STANDARD_ERROR = 6, 7


def command(
    file: Annotated[Path, typer.Argument(help="HPL's input file.")] = Path("HPL.dat"),
    runtime: Runtime = "native",
    workers: Workers = None,
    device: Where = "auto",
    panel: Panel = None,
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

    with ranks.ending_together(), ExitStack() as files:
        choose(1, **options)  # a bad option is refused before any output
        given = read_hpl_input(file)
        streams = [] if ranks.rank else _streams(given, file, as_json, files)
        for line in report(given, collected(run_hpl(given, ranks, **options))):
            for stream in streams:
                print(line, file=stream, flush=True)
    if ranks.rank:
        return
    if as_json:
        results, left_out = ([asdict(each) for each in cases] for cases in (solved, skipped))
        print_json({"results": results, "skipped": left_out, "not_acted_on": NOT_ACTED_ON})
    if not all(each.passed for each in solved):
        raise typer.Exit(1)


def _streams(given: HplInput, file: Path, as_json: bool, files: ExitStack) -> list[TextIO]:
    """Where the file sends the output. What goes to a file is shown too."""
    shown = sys.stderr if as_json or given.output_device == _STANDARD_ERROR else sys.stdout
    if given.output_device in (_STANDARD_OUTPUT, _STANDARD_ERROR):
        return [shown]
    output = Path(given.output_name)
    if output.exists() and output.samefile(file):
        raise LabError(f"{file} names itself as the output file. Change its third line.")
    try:
        return [shown, files.enter_context(output.open("w", encoding="utf-8"))]
    except OSError as error:
        raise LabError(f"cannot write {output}, which {file} names: {error.strerror}.") from None
