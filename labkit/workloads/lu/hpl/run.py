"""Run the cases that an HPL.dat asks for."""

import itertools
import math
import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

from labkit.commands.stopping import StopRequest
from labkit.errors import LaunchError
from labkit.parallel.ranks import Ranks
from labkit.workloads.lu import matrices
from labkit.workloads.lu.hpl.input_file import HplInput
from labkit.workloads.lu.hpl.problem import HplProblem, warm_up
from labkit.workloads.lu.ranks.grid import Grid, open_grid, too_few_ranks
from labkit.workloads.lu.settings import choose

NOT_ACTED_ON = (
    "PFACT",
    "NDIV",
    "RFACT",
    "BCAST",
    "DEPTH",
    "SWAP",
    "swapping threshold",
    "L1",
    "U",
    "EQUIL",
    "ALIGN",
)


@dataclass(frozen=True)
class Solved:
    code: str
    """HPL's name for the file's options, such as WR00L2L2."""
    n: int
    nb: int
    p: int
    q: int
    place: str
    started: float
    seconds: float
    gflops: float
    residual: float | None
    """None where the threshold turns the check off."""
    passed: bool


@dataclass(frozen=True)
class Skipped:
    n: int
    nb: int
    p: int
    q: int
    tests: int
    reason: str


class _Test(NamedTuple):
    shape: tuple[int, int]
    n: int
    nb: int
    method: tuple[int, int, int, int, int, int]


def all_tests(given: HplInput) -> Iterator[_Test]:
    """In HPL's order."""
    lists = given.depths, given.bcasts, given.rfacts, given.pfacts, given.nbmins, given.ndivs
    tests = itertools.product(given.grids, given.ns, given.nbs, itertools.product(*lists))
    return itertools.starmap(_Test, tests)


def run_hpl(
    given: HplInput, ranks: Ranks, skip: int, stop: StopRequest, **options: Any
) -> Iterator[Solved | Skipped]:
    """The tests after the first `skip`. All ranks must exhaust this; rank 0 sees every outcome.

    The options are `runtime`, `workers`, `device` and `panel`, as for `factor`.
    """
    remaining = itertools.islice(all_tests(given), skip, None)
    for shape, tests in itertools.groupby(remaining, lambda test: test.shape):
        if stop.asked():
            return
        count = math.prod(shape)
        if count > ranks.size:
            for alike in _by_size(tests):
                yield _skipped(alike, too_few_ranks(shape, ranks.size))
            continue
        with open_grid(ranks, shape, given.by_rows) if ranks.size > 1 else nullcontext() as grid:
            if ranks.rank < count:
                workers = options.get("workers")
                if grid and workers is None:
                    workers = grid.share_of_cores(options.get("runtime", "native"))
                yield from _on_grid(
                    given, tests, grid, stop, options | {"workers": workers, "ranks": count}
                )


def _by_size(tests: Iterator[_Test]) -> Iterator[list[_Test]]:
    return (list(alike) for _, alike in itertools.groupby(tests, lambda test: (test.n, test.nb)))


def _skipped(alike: list[_Test], reason: str) -> Skipped:
    return Skipped(alike[0].n, alike[0].nb, *alike[0].shape, len(alike), reason)


def _on_grid(
    given: HplInput, tests: Iterator[_Test], grid: Grid | None, stop: StopRequest, options: Any
) -> Iterator[Solved | Skipped]:
    for alike in _by_size(tests):
        for done, (_, n, nb, method) in enumerate(alike):
            if stop.asked(Ranks(grid and grid.everyone)):
                return
            try:
                settings = choose(n, tile=nb, **options)
                if not settings.gpu:
                    settings = choose(n, tile=nb, inner=method[4], **options)
                if not done:
                    warm_up(settings, grid)
                code = _variant_code(given.by_rows, *method)
                yield _measure(HplProblem(n, settings, grid), code, nb, given.threshold)
            except LaunchError as error:
                yield _skipped(alike[done:], str(error))
                break


def _measure(problem: HplProblem, code: str, nb: int, threshold: float) -> Solved:
    problem.generate()
    started, began = time.time(), time.perf_counter()
    x = problem.solve()
    seconds = time.perf_counter() - began
    residual = problem.residual(x) if threshold > 0 else None
    gflops = matrices.flops(problem.n) / seconds / 1e9
    n, (p, q) = problem.n, problem.grid.shape if problem.grid else (1, 1)
    place, passed = problem.settings.place, residual is None or residual < threshold
    return Solved(code, n, nb, p, q, place, started, seconds, gflops, residual, passed)


def _variant_code(
    by_rows: bool, depth: int, bcast: int, rfact: int, pfact: int, nbmin: int, ndiv: int
) -> str:
    recursive, base = ("LCR"[min(choice, 2)] for choice in (rfact, pfact))
    return f"W{'R' if by_rows else 'C'}{depth}{bcast}{recursive}{ndiv}{base}{nbmin}"
