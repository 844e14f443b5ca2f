"""Rewrites PTX so that warps dawdle at random, at the start and after each barrier.

A sound kernel gives the same answer in any order of its warps. On an idle GPU they keep so nearly
in step that a missing barrier can pass every run, and racecheck does not look at atomics or at
global memory.
"""

import re

from labkit.meters.stamps import ENTRY

FIRST_CAPABILITY = (7, 0)  # that has nanosleep
_BARRIER = re.compile(r"\bbar(?:rier)?(?:\.cta)?\.(?:sync|red)\b[^;]*;")
# About half of the warps go straight on, and the rest sleep for up to four microseconds.
_DAWDLE = """
{   .reg .b32 %lk_a, %lk_b;
    mov.u32 %lk_a, %clock; mov.u32 %lk_b, %warpid;
    mad.lo.u32 %lk_a, %lk_b, 40503, %lk_a; mul.lo.u32 %lk_a, %lk_a, 2654435761;
    shr.s32 %lk_a, %lk_a, 19; max.s32 %lk_a, %lk_a, 0;
    nanosleep.u32 %lk_a;
}
"""


def add_jitter(ptx: str) -> str:
    for place in (ENTRY, _BARRIER):
        ptx = place.sub(lambda found: found[0] + _DAWDLE, re.sub(r"(?m)^\s*//.*$", "", ptx))
    return ptx
