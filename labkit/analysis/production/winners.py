"""The winner for each size on each device, and what one configuration for all would cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from labkit.analysis.production.c_header import c_header
from labkit.analysis.production.nearest import nearest
from labkit.analysis.production.python_code import MARK, python_module, triton_configs
from labkit.errors import LabError, unknown
from labkit.experiment import Results
from labkit.experiment.parameter import plain, spelled
from labkit.files.paths import user_path
from labkit.files.writing import written_whole
from labkit.search.notes import notes_on
from labkit.search.objective import Objective
from labkit.search.standings import ranking

FORMATS = ("python", "c", "triton")
_BY_SUFFIX = {".py": "python", ".h": "c", ".hpp": "c", ".cuh": "c"}


@dataclass(frozen=True, repr=False)
class Winners:
    """The winner for each problem size on each device.

    `entries` has a mapping for each: its `device`, `sizes`, `config` and `value`, and the `loss`
    there from using `compromise` instead, as a share of the value. The compromise is the
    configuration whose worst loss is least, or None where none succeeded everywhere.
    """

    entries: list[dict[str, Any]]
    compromise: dict[str, Any] | None
    objective: Objective
    notes: list[str]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each winner. A parameter called `value` or `loss` gets an underscore."""
        frame = pd.DataFrame(self.entries)
        parameters = pd.DataFrame([each["sizes"] | each["config"] for each in self.entries])
        figures = frame[["value", "loss"]].astype(float)
        parameters = parameters.rename(columns={name: f"{name}_" for name in figures})
        return pd.concat([frame["device"], parameters, figures], axis=1)

    def lookup(
        self, sizes: Mapping[str, Any] | None = None, device: str | None = None
    ) -> dict[str, Any]:
        """The winner at the nearest size that was tuned. Name the device if there are several."""
        given = {name: plain(size) for name, size in (sizes or {}).items()}
        try:
            return nearest(self.entries, given, device)
        except LookupError as error:
            raise LabError(str(error)) from None

    def export(self, path: str | PathLike[str], format: str | None = None) -> None:
        """Write code that needs no labkit, replacing an earlier export but no other file.

        The format is `python` or `c`, which a name that ends in .py or .h implies, or `triton`.
        """
        path = user_path(path)
        format = format or _BY_SUFFIX.get(path.suffix.lower())
        if format is None:
            raise LabError(f"cannot tell the format of {path}. End its name in .py or .h.")
        if format == "python":
            code = python_module(self.entries, self.compromise)
        elif format == "c":
            code = c_header(path.stem, self.entries, self.compromise)
        elif format == "triton":
            code = triton_configs([entry["config"] for entry in self.entries])
        else:
            raise unknown("format", format, FORMATS)
        with written_whole(path) as draft:
            if path.is_file():
                with path.open("rb") as file:
                    if (first := file.readline(200)) and MARK.encode() not in first:
                        raise LabError(
                            f"{path} is not an export, and is kept. Choose another name."
                        )
            draft.write_text(code, encoding="utf-8")

    def __repr__(self) -> str:
        table, objective = self.table, self.objective
        loss = table.pop("loss")
        if not table["device"].any():
            del table["device"]
        table["value"] = table["value"].map(objective.stated)
        lines = [f"The best {objective.name} for each device and size:"]
        if self.compromise is None:
            lines.append(table.to_string(index=False))
        else:
            lines += [
                table.assign(loss=loss.map("{:.1%}".format)).to_string(index=False),
                f"The compromise is {spelled(self.compromise)}. "
                f"Its loss is {loss.max():.1%} at worst, and {loss.mean():.1%} on average.",
            ]
        return "\n".join([*lines, *self.notes])


def winners_of(
    devices: Mapping[str, Results], objective: Objective, sizes: Sequence[str]
) -> Winners:
    """All have the same parameters and units."""
    header = next(iter(devices.values())).header
    # A back end that was not chosen between is part of the device.
    given = all(r.frame.get("backend", pd.Series()).nunique() == 1 for r in devices.values())
    chosen = [n for n in header.parameters if n not in sizes and not (given and n == "backend")]
    if not chosen:
        raise LabError("every parameter sets the problem, so there is no winner to choose.")
    free = [name for name in chosen if not header.space.get(name, {}).get("follows")] or chosen
    entries: list[dict[str, Any]] = []
    losses, notes = [], []
    for device, results in devices.items():
        configs, ranked = ranking(results, objective, sizes)
        leading = ranked.drop_duplicates("size")
        if leading.empty:
            raise LabError(f"no configuration succeeded on {device or 'the device'}.")
        least = ranked.groupby("size")["cost"].transform("first")
        loss = ((ranked["cost"] - least) / least.abs()).fillna(0).clip(lower=0)
        case = ranked["size"].rank(method="dense").astype(int) - 1 + len(entries)
        keys = configs.loc[ranked.index, free].set_axis(range(len(free)), axis=1)
        losses.append(keys.assign(case=case, loss=loss))
        rows = configs.loc[leading.index].to_dict("records")
        for row, value in zip(rows, leading["value"].tolist(), strict=True):
            parts = {"sizes": {n: row[n] for n in sizes}, "config": {n: row[n] for n in chosen}}
            entries.append({"device": device, **parts, "value": value, "loss": None})
        lead = f"{device}: " * (len(devices) > 1)
        notes += [lead + note for note in notes_on(results, configs, leading, sizes)]
    compromise = _compromise(pd.concat(losses, ignore_index=True), len(free), len(entries))
    if compromise.empty:
        notes.append(
            "There is no compromise, since no configuration succeeded at every size on every "
            "device. Sweep the winners' values on each, and add those results."
        )
        return Winners(entries, None, objective, notes)
    for entry, share in zip(entries, compromise["loss"].tolist(), strict=True):
        entry["loss"] = share
    values = compromise[range(len(free))].set_axis(free, axis=1).to_dict("records")[0]
    return Winners(entries, values, objective, notes)


def _compromise(losses: pd.DataFrame, parameters: int, cases: int) -> pd.DataFrame:
    """Its row for each case, in order. Where the worst losses are equal, the mean decides."""
    keys = list(range(parameters))
    losses = losses.sort_values(["case", "loss"]).drop_duplicates([*keys, "case"])
    group = losses.groupby(keys, sort=False, dropna=False).ngroup()
    overall = losses["loss"].groupby(group).agg(["max", "mean", "size"])
    everywhere = overall[overall["size"] == cases].sort_values(["max", "mean"])
    return losses[np.isin(group, everywhere.index[:1])]
