"""A warp's addresses in global memory lie far apart."""

from collections import Counter
from itertools import pairwise

from labkit.diagnosis.costs import Costs
from labkit.diagnosis.demands import is_scattered
from labkit.diagnosis.finding import Finding, at_line
from labkit.meters.evidence import Access

VERBS = {"load": "loads", "store": "stores", "atomic": "updates"}
_ELEMENTS = {"f32": ("floats", 4), "f64": ("doubles", 8), "f16": ("halves", 2)}


def stride_of(access: Access) -> str:
    """Such as "4,096 floats", if most neighbouring lanes are that far apart."""
    steps = Counter(b - a for a, b in pairwise(access.sample) if a is not None and b is not None)
    for step, count in steps.most_common(1):
        if 4 * count >= 3 * steps.total() and abs(step) > access.nbytes:
            name, size = _ELEMENTS.get(access.type, ("bytes", 1))
            return f"{abs(step) // size:,} {name}"
    return ""


def uncoalesced(costs: Costs) -> Finding | None:
    line, cost = costs.worst_line("uncoalesced"), costs.of("uncoalesced")
    place = line.file, line.number
    own = [a for a in costs.evidence.accesses if (a.file, a.number) == place]
    suspects = [a for a in own if a.space in ("global", "constant") and is_scattered(a)]
    if not suspects:
        return None
    worst = max(suspects, key=lambda a: (a.cache_lines + a.cost) * (1 + (a.operation != "load")))
    sectors, ideal, lines = (
        x / worst.requests for x in (worst.cost_of_a_turn, worst.ideal, worst.cache_lines)
    )
    verb, stride = VERBS[worst.operation], stride_of(worst)
    advice = "Let neighbouring threads touch neighbouring elements."
    if worst.space == "constant":
        gist = f"reading {sectors:.0f} constants a warp"
        words = f"reads {sectors:.3g} different addresses of constant memory in a warp, one by one."
        advice = "Keep a table that lanes index differently in shared or global memory."
    elif sectors > 1.5 * ideal:
        gist = f"a {worst.operation} of {sectors:.0f} sectors a warp"
        words = f"{verb} with a stride of {stride}." if stride else f"{verb} scattered addresses."
        words += f" Each warp touches {sectors:.3g} sectors where {ideal:.3g} would do."
    else:
        gist = f"a {worst.operation} in {lines:.0f} pieces a warp"
        words = f"{verb} short runs of memory. Each warp touches {lines:.3g} lines of the cache"
        words += f" where {max(ideal / 4, 1):.2g} would do."
        advice = "Let a whole warp run along one row, with a block at least 32 threads wide."
    return at_line(costs.evidence, place, "uncoalesced", cost, gist, words, advice)
