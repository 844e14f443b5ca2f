"""labkit compile."""

from typing import Annotated

import typer

from labkit.api.experiments import experiment_to_run
from labkit.commands import common
from labkit.custom.compiling import compiled


def command(
    experiment: Annotated[str, typer.Argument(help="A script, FILE.py[:NAME], or a T1 file.")],
    assignments: common.Assignments = None,
    card: Annotated[str, typer.Option(help="Such as T4, A100, RTX 4090 or sm_86.")] = "H100",
    limit: Annotated[int, typer.Option(help="Compile a random sample of this size.")] = 20,
    json: common.Json = False,
) -> None:
    """Compile your kernel for a card, with no GPU, to see errors, registers and spills."""
    frame = compiled(experiment_to_run(experiment), card, common.selection(assignments), limit)
    failed = frame[frame["status"] != "ok"]
    if json:
        common.print_json(frame.to_dict("records"))
    else:
        table = frame.drop(columns="message")
        common.print_table(list(table), table.itertuples(index=False))
        print(*failed["message"].unique()[:3], sep="\n")
    if len(failed):
        raise typer.Exit(1)
