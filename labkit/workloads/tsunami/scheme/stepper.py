"""The whole sea, cut into strips over a team of devices, which trade rows as they go."""

import math

import numpy as np

from labkit.errors import LabError
from labkit.parallel import Team
from labkit.workloads.tsunami.ladder import Rung
from labkit.workloads.tsunami.sea import Sea
from labkit.workloads.tsunami.strip import Strip, Watch

# A halo this deep lasts as many steps, so the trip through the host is paid that much less often.
HALO_ROWS = 12


class Ocean:
    """Under MPI every rank makes one, calls each method, and gets the whole answer."""

    def __init__(self, team: Team, sea: Sea, rung: Rung, watch: Watch | None = None) -> None:
        rows = len(sea.depth)
        if rows < 2 * team.size:
            raise LabError(f"{rows} rows cannot be split over {team.size} devices. Use fewer.")
        whole_trips = rung.trip * math.ceil(HALO_ROWS / rung.trip)
        self.team, self.halo = team, min(whole_trips, rows // team.size)
        self.strips = [
            Strip(device, sea, rung, owned, self.halo, watch)
            for device, owned in zip(team.devices, team.shares(rows), strict=True)
        ]

    def advance(self, steps: int) -> None:
        """On one device this only queues the steps."""
        if self.team.size == 1:
            self.strips[0].advance(steps)
        else:
            self.advance_clocked(steps)

    def advance_clocked(self, steps: int) -> None:
        """Take the steps, wait for them, and book their time on the team's clock."""
        between_exchanges = self.halo if self.team.size > 1 else max(steps, 1)
        for done in range(0, steps, between_exchanges):
            with self.team.clock.computing():
                for strip in self.strips:
                    strip.advance(min(between_exchanges, steps - done))
            self.team.exchange([strip.edges() for strip in self.strips])

    def fields(self) -> np.ndarray:
        """East velocity, north velocity and surface height, stacked."""
        return np.moveaxis(self.team.concatenate([s.fields() for s in self.strips]), 1, 0)

    def drained(self) -> bool:
        return any(self.team.ranks.allgather(any(strip.drained() for strip in self.strips)))

    def peaks(self) -> np.ndarray:
        return self.team.concatenate([strip.peaks() for strip in self.strips])

    def events(self) -> np.ndarray:
        return self.team.concatenate([strip.events() for strip in self.strips])

    def traces(self) -> np.ndarray:
        """The surface at each of the watch's probes (rows) and each step (columns)."""
        probes, traces = zip(*(strip.traces() for strip in self.strips), strict=True)
        return self.team.concatenate(traces)[np.argsort(self.team.concatenate(probes))]
