"""Every workload's recorded run under one roofline, beside the devices of Nakasato's talk."""

import json

from labkit.analysis.roofline import Place, Roof, roof_of
from labkit.bench.table import recorded_rows
from labkit.devices.ceilings import Ceilings
from labkit.experiment import Selection
from labkit.experiment.recording import shipped
from labkit.experiment.results_file import read_results
from labkit.folders import DATA
from labkit.ui.figure import Figure
from labkit.ui.roofline import under_roofs

__all__ = ["overview"]

# A recording, its rows, and for those that count no traffic, the least bytes for each particle:
# its state in double precision, read once and written once.
_RUNS: dict[str, tuple[str, Selection, int | None]] = {
    "sincos": ("sincos-block-shapes", {"kernel": "tuned"}, None),
    "tsunami, fused": ("tsunami-sizes", {"size": 10_000, "kernel": "fused"}, None),
    "tsunami, four steps": ("tsunami-sizes", {"size": 10_000, "trip": 4}, None),
    "SPH": ("sph-gpu", {"n": 2**22}, 8 * (8 + 7)),  # m, r, v and u in; r, v and u out
    "octree": ("tree-gpu", {"n": 2**22}, 8 * (4 + 3)),  # m and r in; a out
    "N-body": ("nbody-force", {"n": 2**18, "precision": "double-single"}, None),
}


def overview() -> Figure:
    """Each workload's fastest recorded run, under its device's roofline."""
    names, paths = {name for name, _, _ in _RUNS.values()}, shipped()
    recordings = {name: read_results(paths[name]) for name in names}
    # Each recording measured the ceilings again, and they agree within 1%.
    device = recordings["sincos-block-shapes"].header.device
    assert device.ceilings
    roof, places = roof_of(device.ceilings), {}
    for label, (name, rows, bytes_each) in _RUNS.items():
        results = recordings[name].select(rows)
        fastest = results.trial(int(results.frame["time"].argmin()))
        gflops = fastest.metrics["gflops"]
        least = bytes_each and bytes_each * fastest.config["n"] / fastest.metrics["time"] / 1e6
        places[label] = Place(gflops / (least or fastest.metrics["bandwidth"]), gflops, roof)
    places["LU, double precision"] = _lu(roof.bandwidth_gbs)

    talk = json.loads((DATA / "talk-devices.json").read_bytes())
    theirs = {f"{name}, published": roof_of(Ceilings(**c)) for name, c in talk["devices"].items()}
    subtitle = f"Recorded on {device.name}. Grey roofs are single precision, from {talk['credit']}"
    figure = under_roofs(places, "Every workload under one roofline", subtitle, theirs)
    return figure.update_layout(height=520)


def _lu(bandwidth_gbs: float) -> Place:
    """The roof is cuBLAS's product, whose tensor cores pass the peak of plain double precision."""
    row = recorded_rows()["lu-gpu"]
    n = row["details"]["sizes"][-1]["n"]
    return Place(
        2 / 3 * n**3 / (16 * n**2), row["ours"], Roof(bandwidth_gbs, row["details"]["dgemm"])
    )
