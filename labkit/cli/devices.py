"""labkit devices."""

import sys
from dataclasses import asdict
from typing import Annotated, Any

import typer

from labkit.commands import common
from labkit.devices import DeviceInfo, find_device, list_devices, open_device
from labkit.devices.ceilings import Busy, ceilings, measure_ceilings
from labkit.devices.discovery import missing_backends
from labkit.devices.lock import turn_on, waiting_note
from labkit.meters.instruments import METERS, problem

_METERS = {kind.name: kind.gives for kind in METERS}


def command(
    device: common.DeviceName = None,
    refresh: Annotated[bool, typer.Option("--refresh", help="Measure ceilings again.")] = False,
    json: common.Json = False,
) -> None:
    """List devices, with their limits and ceilings, and what each can measure."""
    surveys = [_survey(i, refresh) for i in ([find_device(device)] if device else list_devices())]
    if json:
        common.print_json(surveys)
    else:
        for survey in surveys:
            _describe(survey)
    for backend, reason in ({} if device else missing_backends()).items():
        print(f"No {backend} device: {reason}", file=sys.stderr if json else sys.stdout)


def _survey(info: DeviceInfo, refresh: bool) -> dict[str, Any]:
    if info.problem:
        return {**asdict(info), "ceilings": None, "measures": [], "missing": {}}
    device = open_device(info)
    with turn_on(info, waiting=waiting_note(info.name)):
        problems = {kind.name: problem(kind, device) for kind in METERS if kind.gives}
        try:
            roofs, load = ceilings(device, refresh=refresh), None
        except Busy as busy:
            roofs, load = measure_ceilings(device), str(busy)
    return {
        **asdict(info),
        "ceilings": asdict(roofs),
        "under_load": load,
        "measures": [meter for meter, why in problems.items() if not why],
        "missing": {meter: why for meter, why in problems.items() if why},
    }


def _describe(survey: dict[str, Any]) -> None:
    limits, roofs = survey["limits"], survey["ceilings"]
    units = "multiprocessors" if survey["kind"] == "gpu" else "cores"
    lines = [
        f"{limits['multiprocessors']} {units}, {limits['memory_bytes'] / 1e9:.1f} GB of memory, "
        f"{limits['cache_bytes'] / 1e6:.1f} MB of cache",
        f"a block: {limits['max_threads_per_block']} threads within {limits['max_block']}, "
        f"{limits['shared_bytes_per_block'] // 1024} KiB of shared memory",
    ]
    if limits["max_threads_per_sm"]:
        lines.append(
            f"a multiprocessor: {limits['max_threads_per_sm']} threads, "
            f"{limits['max_blocks_per_sm']} blocks, {limits['registers_per_sm']} registers"
        )
    if survey["problem"]:
        lines.append(f"cannot be used: {survey['problem']}")
    else:
        double = f", {roofs['double_gflops']:,.0f} double" if roofs["double_gflops"] else ""
        lines += [
            f"measured ceilings: {roofs['bandwidth_gbs']:,.0f} GB/s; "
            f"{roofs['single_gflops']:,.0f} GFLOP/s single{double}",
            *(
                [f"those are too low, and are not kept: {load}"]
                if (load := survey["under_load"])
                else []
            ),
            f"measures: {'; '.join(_METERS[meter] for meter in survey['measures'])}",
            *(f"no {_METERS[meter]}: {reason}" for meter, reason in survey["missing"].items()),
        ]
    print(
        f"{survey['id']}  {survey['name']} ({survey['driver']})", *lines, sep="\n    ", end="\n\n"
    )
