"""A built tree, brought to the host to be looked at."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from labkit.devices import Device
from labkit.errors import LabError
from labkit.workloads.tree.fields import built
from labkit.workloads.tree.gravity import Law
from labkit.workloads.tree.layout import ROOT
from labkit.workloads.tree.tree_devices import TreeDevices


@dataclass(frozen=True, eq=False)
class Anatomy:
    """An octree on the host, from `anatomy`.

    `nodes` has a row for each node, in the order of the linked list, in the input's units.
    Its columns are `level`, `particles`, `leaf` and `next`; the cell's `edge` and lower corner
    `x0`, `y0`, `z0`; its `mass` and centre of mass `x`, `y`, `z`; and `opened_within`.
    """

    position: np.ndarray
    nodes: pd.DataFrame
    device: str

    def walk(self, particle: int) -> pd.DataFrame:
        """The nodes that a particle meets when it walks alone, each with its `action`."""
        if not 0 <= particle < len(self.position):
            raise LabError(f"there is no particle {particle}: there are {len(self.position):,}.")
        nodes, actions, at = self.nodes, {}, 0
        distance = np.linalg.norm(nodes[["x", "y", "z"]] - self.position[particle], axis=1)
        # The margin is for the particle's own leaf, whose radius is zero if it is alone there.
        far = distance > nodes["opened_within"].to_numpy() + 1e-12 * nodes["edge"][0]
        while at < len(nodes):
            actions[at] = "multipole" if far[at] else "particles" if nodes["leaf"][at] else "opened"
            at = nodes["next"][at] if far[at] else at + 1
        return nodes.loc[list(actions)].assign(action=list(actions.values()))


def anatomy(
    position: ArrayLike,
    mass: ArrayLike = 1.0,
    *,
    theta: float = 0.7,
    leaf: int | None = None,
    device: Device | str | None = None,
) -> Anatomy:
    """Build the tree on a device, and fetch its nodes. The arguments are `accelerations`'."""
    tree = built(position, mass, Law(theta), TreeDevices(device), leaf, None).trees[0]
    nodes = tree.device.download(tree.nodes)[: tree.node_count]
    origin, per_length = tree.frame["centre"], tree.frame["per_length"]

    def placed(points: np.ndarray) -> np.ndarray:
        return points["high"].astype(np.float64) + points["low"]

    cells = 2.0 ** nodes["level"][:, None]
    inside = placed(tree.device.download(tree.points)[nodes["first"]]) / ROOT + 0.5
    corner = (np.clip(np.floor(inside * cells), 0, cells - 1) / cells - 0.5) * ROOT
    columns = {
        "level": nodes["level"],
        "particles": nodes["end"] - nodes["first"],
        "leaf": nodes["next"] == np.arange(len(nodes)) + 1,
        "next": nodes["next"],
        "edge": ROOT / cells[:, 0] / per_length,
        **dict(zip(("x0", "y0", "z0"), (origin + corner / per_length).T, strict=True)),
        "mass": nodes["centre"]["mass"] / tree.frame["per_mass"],
        **dict(zip("xyz", (origin + placed(nodes["centre"]) / per_length).T, strict=True)),
        "opened_within": np.sqrt(nodes["centre"]["size"]) / per_length,
    }
    return Anatomy(
        tree.device.download(tree.position), pd.DataFrame(columns), tree.device.info.name
    )
