"""Splitting work over several devices in one process, and over MPI ranks."""

from labkit.parallel.clock import TimeSplit
from labkit.parallel.ranks import Ranks, world
from labkit.parallel.team import Halo, Team, even_shares, open_team

__all__ = ["Halo", "Ranks", "Team", "TimeSplit", "even_shares", "open_team", "world"]
