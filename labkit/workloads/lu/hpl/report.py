"""HPL's output format. Scripts find their figures by these words and columns."""

import textwrap
import time
from collections.abc import Iterable, Iterator

from labkit.workloads.lu.hpl.input_file import HplInput
from labkit.workloads.lu.hpl.run import NOT_ACTED_ON, Skipped, Solved

_WIDTH = 80
_HEAVY, _LIGHT = "=" * _WIDTH, "-" * _WIDTH
_HEADINGS = f"T/V{'N':>17}{'NB':>6}{'P':>6}{'Q':>6}{'Time':>19}{'Gflops':>23}"
_RESIDUAL = "||Ax-b||_oo/(eps*(||A||_oo*||x||_oo+||b||_oo)*N)="


def report(given: HplInput, outcomes: Iterable[Solved | Skipped]) -> Iterator[str]:
    """The lines of the output, each as soon as it is known."""
    yield from _preamble(given)
    checking = given.threshold > 0
    passed = failed = skipped = 0
    place = None
    for outcome in outcomes:
        if isinstance(outcome, Skipped):
            skipped += outcome.tests
            case = f"N={outcome.n} NB={outcome.nb} P={outcome.p} Q={outcome.q}"
            yield f"Skipped {case}: {outcome.reason}"
            continue
        moved, place = outcome.place != place, outcome.place
        if moved:
            yield f"Running on {place}."
        if checking or moved:
            yield from (_HEAVY, _HEADINGS, _LIGHT)
        yield from _result(outcome)
        passed, failed = passed + outcome.passed, failed + (not outcome.passed)

    yield from (_HEAVY, "")
    yield f"Finished {passed + failed + skipped:6d} tests with the following results:"
    if checking:
        yield f"{passed:15d} tests completed and passed residual checks,"
        yield f"{failed:15d} tests completed and failed residual checks,"
    else:
        yield f"{passed:15d} tests completed without checking,"
    yield f"{skipped:15d} tests skipped because of illegal input values."
    yield from (_LIGHT, "", "End of Tests.", _HEAVY)


def _preamble(given: HplInput) -> Iterator[str]:
    yield from (_HEAVY, "HPL's Linpack benchmark, solved by labkit", _HEAVY, "")
    lists = {
        "N": given.ns,
        "NB": given.nbs,
        "P": [p for p, _ in given.grids],
        "Q": [q for _, q in given.grids],
        "NBMIN": given.nbmins,
    }
    for name, values in lists.items():
        yield f"{name:<7}:" + "".join(f"{value:8d} " for value in values)
    yield from (f"PMAP   : {'Row' if given.by_rows else 'Column'}-major process mapping", "")
    yield from textwrap.wrap(
        f"These options are read but not acted on: {', '.join(NOT_ACTED_ON)}. Each of their "
        "values still gets its own run, under HPL's code for it. NBMIN sets the inner block on the "
        "CPU, and is not acted on on a GPU.",
        _WIDTH,
    )
    if given.threshold > 0:
        yield f"A test passes if its scaled residual is less than {given.threshold:g}."
    yield ""


def _result(s: Solved) -> Iterator[str]:
    yield f"{s.code}{s.n:12d} {s.nb:5d} {s.p:5d} {s.q:5d} {s.seconds:18.2f}    {s.gflops:19.4e}"
    yield from (f"HPL_pdgesv() start time {time.ctime(s.started)}", "")
    yield from (f"HPL_pdgesv() end time   {time.ctime(s.started + s.seconds)}", "")
    if s.residual is not None:
        yield _LIGHT
        yield f"{_RESIDUAL} {s.residual:16.8e} ...... {'PASSED' if s.passed else 'FAILED'}"
