"""Sorting several sets of results by the device that they are from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from labkit.errors import LabError
from labkit.experiment import Results
from labkit.search.objective import Objective, choose_objective

_DEVICE_COLUMNS = ("device", "gpu")


def by_device(
    named: Mapping[str, Results], objective: Objective, sizes: Sequence[str]
) -> dict[str, Results]:
    """Results for each device, in the unit of `objective`.

    Those from one device are pooled, unless they share a size and may be of different kernels, as
    two logs that name no device do. Then each goes by its own name in `named`.
    """
    first, groups = next(iter(named)), dict[str, dict[str, Results]]()
    for name, results in named.items():
        if odd := {*results.header.parameters} ^ {*named[first].header.parameters}:
            raise LabError(f"only one of {first} and {name} has the parameter {min(odd)}.")
        for device, part in _parts(_converted(results, objective)):
            groups.setdefault(device, {})[name] = part
    devices = {}
    for device, group in groups.items():
        if _poolable(list(group.values()), sizes):
            device = device or next(iter(group)) * (len(groups) > 1)
            frame = pd.concat([results.frame for results in group.values()])
            devices[device] = Results(next(iter(group.values())).header, frame)
        else:
            devices |= {f"{device} ({n})" if device else n: part for n, part in group.items()}
    return devices


def _converted(results: Results, objective: Objective) -> Results:
    own = choose_objective(results.header, objective.name, objective.direction, results.metrics)
    values = own.values(results.frame) * own.scale_to(objective)
    return Results(results.header, results.frame.assign(**{objective.name: values}))


def _parts(results: Results) -> Iterator[tuple[str, Results]]:
    """A log may name each row's device in a column."""
    header = results.header
    column = next((name for name in header.parameters if name.casefold() in _DEVICE_COLUMNS), None)
    if column is None:
        yield header.device.name, results
        return
    header = replace(header, parameters=[name for name in header.parameters if name != column])
    for device, frame in results.frame.groupby(column, sort=False):
        yield str(device), Results(header, frame)


def _poolable(group: Sequence[Results], sizes: Sequence[str]) -> bool:
    headers = [each.header for each in group]
    kinds = {(each.kernel_hash, each.device.backend, each.settings.cold) for each in headers}
    if len(kinds) == 1 and headers[0].kernel_hash:
        return True
    held = [{*each.frame[list(sizes)].itertuples(False, None)} or {()} for each in group]
    return sum(map(len, held)) == len(set().union(*held))
