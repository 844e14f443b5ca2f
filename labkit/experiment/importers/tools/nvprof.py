"""nvprof's summary, as CSV or as printed. Each kernel is a trial, at its average time."""

import re
from collections.abc import Iterable

from labkit.errors import LabError
from labkit.experiment.importers.names import MILLISECONDS, metric_named, unit_named
from labkit.experiment.importers.records import Records
from labkit.files.table import Table

# `nsys stats` writes its summary of kernels in the same way, with the units in the names.
HEADER = (r"Time ?\(%\)", "Calls|Instances", r"Avg( \(\w+\))?", "Name")
PRINTED_HEADER = (r"(Type +)?Time\(%\) +Time +Calls +Avg +Min +Max +Name",)
_PRINTED_ROW = re.compile(r"[\d.]+% +\S+ +(\d+) +([\d.]+)([num]?s) +\S+ +\S+ +(.+)")
# These name the part of the summary that follows: in a column, or on a line of their own.
_OF_KERNELS = ("GPU activities", "Profiling result")
_PART = re.compile(rf"\s*(=+\d*=+ +)?({'|'.join(_OF_KERNELS)}|API calls|OpenACC|OpenMP)")


def read_summary(table: Table, records: Records) -> None:
    names = [metric_named(label)[0].title() for label in table.names]
    average, name = names.index("Avg"), names.index("Name")
    calls = names.index("Calls" if "Calls" in names else "Instances")
    unit = "".join(table.units[average : average + 1]) or metric_named(table.names[average])[1].unit
    of_kernels = True
    for line, cells in table.rows():
        if "NVTX result" in cells[0]:
            break
        of_kernels = _are_kernels(cells[0], of_kernels)
        if unit_named(cells[average]) in MILLISECONDS:
            unit = cells[average]  # each process has a table, with units of its own
        elif of_kernels and cells[name]:
            count, time = (table.numbers.needed(cells[i], line, names[i]) for i in (calls, average))
            _add(records, cells[name], count, time, unit)


def read_printed_summary(lines: Iterable[str], records: Records) -> None:
    of_kernels = True
    for line in lines:
        if "NVTX result" in line:
            break  # it lists the same kernels again, for each range
        of_kernels = _are_kernels(line, of_kernels)
        if of_kernels and (row := _PRINTED_ROW.search(line)):
            _add(records, row[4], float(row[1]), float(row[2]), row[3])


def _are_kernels(text: str, so_far: bool) -> bool:
    part = _PART.match(text)
    return part[2] in _OF_KERNELS if part else so_far


def _add(records: Records, kernel: str, calls: float, time: float, unit: str) -> None:
    if unit_named(unit) not in MILLISECONDS:
        raise LabError("it does not give the unit of Avg, which nvprof writes below the header")
    if not kernel.startswith("[CUDA "):  # a copy or a memset
        records.start(["kernel"])
        figures = {
            records.metric("time", "ms"): time * MILLISECONDS[unit_named(unit)],
            records.metric("repeats"): calls,
        }
        records.add({"kernel": kernel.strip()}, figures, "ok", "")
