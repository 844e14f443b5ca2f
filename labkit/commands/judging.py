"""The options of commands that say what is best."""

from typing import Annotated

import typer

SizeNames = Annotated[
    str | None,
    typer.Option(
        metavar="NAME,NAME", help="The parameters that set the problem. [default: the usual names]"
    ),
]
Direction = Annotated[
    str | None, typer.Option(help="min or max, for a metric whose name does not tell.")
]
ObjectiveName = Annotated[str | None, typer.Option(help="Any metric. [default: time]")]


def names_in(listed: str | None) -> list[str] | None:
    return None if listed is None else [name.strip() for name in listed.split(",") if name.strip()]
