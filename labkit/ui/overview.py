"""Several workloads under one roofline."""

import json
from collections.abc import Mapping

from labkit.analysis.roofline import roof_of
from labkit.devices.ceilings import Ceilings
from labkit.errors import LabError
from labkit.experiment import Results
from labkit.folders import DATA
from labkit.ui.figure import Figure, heading, origin_of
from labkit.ui.roofline import roofline


def overview(runs: Mapping[str, Results]) -> Figure:
    """The trial with most GFLOPS from each, beside the roofs of the devices in Nakasato's talk."""
    header, *others = (results.header for results in runs.values())
    if strangers := {other.device.name for other in others} - {header.device.name}:
        raise LabError(f"one roofline is one device's: not {header.device.name} and {strangers}.")
    best = {name: r.trial(int(r.frame["gflops"].argmax())) for name, r in runs.items()}
    talk = json.loads((DATA / "talk-devices.json").read_bytes())
    roofs = {
        f"{name} (published)": roof_of(Ceilings(**limits))
        for name, limits in talk["devices"].items()
    }
    figure = roofline(best, header, others=roofs)
    grey = f"Grey roofs are single precision, as published by {talk['credit']}."
    title = heading("Every workload under one roofline", f"{origin_of(header)}. {grey}")
    figure.update_layout(title=title, height=520)
    return figure
