"""Finding what accounts for the variance of a metric."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np
import pandas as pd

from labkit.analysis.quantities import Quantity, quantities
from labkit.analysis.variance import Fit, Floats, Target, held_out_share, residuals
from labkit.experiment import Results
from labkit.search.grid import Axis
from labkit.search.objective import Objective
from labkit.search.standings import Standings

MOST_ROWS = 100_000  # a random sample of this many fixes every share to a few tenths of a point
LEAST_SHARE = 0.01
_FALSE_ALARMS = 0.005  # how often noise may pass for a pattern, at each of the two stages
_MOST_TERMS = 8
_MOST_IN_PAIRS, _MOST_IN_TRIPLES = 24, 10
_ROWS_FOR_SCREENING, _JOINTS_KEPT = 10_000, 8
_LEAST_CONFIGURATIONS = 30
_NEAR = 0.005  # of two that explain as much to within this, the plainer is taken
_TRAIT_SUFFICES, _PAIR_SUFFICES = 0.9, 0.6
_BLENDING = 0.5
SHAPE_MATTERS = 0.05


@dataclass(frozen=True)
class Term:
    """One quantity, or several acting together."""

    parts: tuple[Quantity, ...]
    fit: Fit
    gain: float = 0  # the share that it adds to the terms before it

    @property
    def name(self) -> str:
        return " × ".join(part.name for part in self.parts)


@dataclass(frozen=True)
class Patterns:
    values: Floats  # one for each row, in the metric's own unit
    logarithmic: bool = False  # whether the shares are of its logarithm's variance
    quantities: Sequence[Quantity] = ()
    alone: Sequence[Term] = ()  # each quantity that explains something by itself, largest first
    terms: Sequence[Term] = ()  # the fewest that explain as much as can be, in the order found
    same: dict[str, str] = field(default_factory=dict)  # one that groups the rows as another does
    shapes: dict[str, float] = field(default_factory=dict)  # by size: what its sides add to it
    axes: tuple[str, str] | None = None


def find_patterns(results: Results, objective: Objective, table: Standings) -> Patterns:
    frame, values = _rows(results, objective, table)
    if len(values) < 4 or not np.ptp(values):
        return Patterns(values)
    logarithmic = _swamped(values)
    scaled = np.log(values) if logarithmic else values / np.abs(values).max()
    found = quantities(frame, results.header)
    same = _duplicates(found)
    distinct = [quantity for quantity in found if quantity.name not in same]
    target = Target(scaled)
    fits = {quantity.name: target.fit([quantity.axis]) for quantity in distinct}
    alone = [
        Term((quantity,), fit, fit.share)
        for quantity in found
        if _real(fit := fits[same.get(quantity.name, quantity.name)], len(distinct))
        and _worth_naming(quantity, fit, fits, same)
    ]
    alone.sort(key=lambda term: -term.gain)
    terms = _grow(scaled, [], [(quantity,) for quantity in distinct])
    ranked = sorted((q for q in distinct if q.kind != "trait"), key=lambda q: -fits[q.name].share)
    terms = _grow(scaled, terms, _joints(scaled, terms, ranked))
    return Patterns(
        values,
        logarithmic,
        found,
        alone,
        terms,
        same,
        _shapes(scaled, terms, found, same),
        _axes(target, terms, [q for q in ranked if q.name in frame]),
    )


def _rows(results: Results, objective: Objective, table: Standings) -> tuple[pd.DataFrame, Floats]:
    """The rows to explain. A configuration's repeats are pooled, or each would predict its twin."""
    frame, scores = table
    values = scores["value"].to_numpy()
    parameters = list(results.header.parameters)
    if (
        np.isfinite(values).sum() < _LEAST_CONFIGURATIONS
        or (frame[parameters].nunique() > 1).sum() < 2
    ):
        # Too few configurations to hold any out, so their repeats are what shows the noise.
        frame = results.frame
        values = objective.values(frame)
    kept = np.flatnonzero(np.isfinite(values))
    if len(kept) > MOST_ROWS:
        kept = np.sort(np.random.default_rng(0).choice(kept, MOST_ROWS, replace=False))
    return frame.iloc[kept], values[kept]


def _swamped(values: Floats) -> bool:
    """Whether a hundredth of the rows hold most of the variance, which would hide all else."""
    if values.min() <= 0 or len(values) < 100:
        return False
    squares = np.sort((values / values.max() - (values / values.max()).mean()) ** 2)
    return bool(squares[-(len(values) // 100) :].sum() > squares.sum() / 2)


def _duplicates(found: Sequence[Quantity]) -> dict[str, str]:
    """Quantities that rise or fall in step with an earlier one, such as blocks at a fixed size."""
    seen: dict[bytes, str] = {}
    same = {}
    for quantity in found:
        codes = quantity.axis.codes
        key = min(codes.tobytes(), (codes.max() - codes).tobytes())
        if seen.setdefault(key, quantity.name) != quantity.name:
            same[quantity.name] = seen[key]
    return same


def _real(fit: Fit, tried: int) -> bool:
    return fit.share >= LEAST_SHARE and fit.chance * tried < _FALSE_ALARMS


def _worth_naming(quantity: Quantity, fit: Fit, fits: dict[str, Fit], same: dict[str, str]) -> bool:
    if quantity.kind in ("trait", "device") and quantity.name in same:
        return False
    if quantity.kind == "trait":
        source = quantity.sources[0]
        return fit.share > fits[same.get(source, source)].share / 2
    return True


def _joints(
    values: Floats, terms: list[Term], ranked: list[Quantity]
) -> list[tuple[Quantity, ...]]:
    """The pairs and triples that may act together. On many rows, a sample picks the likeliest."""
    parameters = [quantity for quantity in ranked if quantity.kind == "parameter"]
    joints: list[tuple[Quantity, ...]] = [
        *combinations(ranked[:_MOST_IN_PAIRS], 2),
        *combinations(parameters[:_MOST_IN_TRIPLES], 3),
    ]
    if len(values) <= _ROWS_FOR_SCREENING:
        return joints
    rows = np.random.default_rng(0).choice(len(values), _ROWS_FOR_SCREENING, replace=False)
    target = Target(residuals(values, [term.fit.groups for term in terms])[rows])
    sampled = {q.name: replace(q.axis, codes=q.axis.codes[rows]) for q in ranked}
    shares = {
        joint: target.fit([sampled[q.name] for q in joints[joint]]).share
        for joint in range(len(joints))
    }
    best = sorted(shares, key=lambda joint: -shares[joint])
    pairs, triples = ([j for j in best if len(joints[j]) == n][:_JOINTS_KEPT] for n in (2, 3))
    return [joints[joint] for joint in pairs + triples]


def _grow(values: Floats, terms: list[Term], options: list[tuple[Quantity, ...]]) -> list[Term]:
    """Add the option that best explains what is left, for as long as held-out rows agree."""
    terms, tried = list(terms), len(options)
    for _ in range(_MOST_TERMS):
        groups = [term.fit.groups for term in terms]
        left = residuals(values, groups)
        target, scale = Target(left), left.var() / values.var()
        if scale < LEAST_SHARE:
            break
        fits = [Term(parts, target.fit([part.axis for part in parts])) for parts in options]
        real = [
            term
            for term in fits
            if _real(term.fit, tried) and term.fit.share * scale >= LEAST_SHARE
        ]
        if not real:
            break
        chosen = _plainest(real)
        gain = held_out_share(values, [*groups, chosen.fit.groups]) - sum(t.gain for t in terms)
        if gain >= LEAST_SHARE:
            terms.append(replace(chosen, gain=gain))
        options = [parts for parts in options if parts is not chosen.parts]
    return terms


def _plainest(terms: list[Term]) -> Term:
    most = max(term.fit.share for term in terms)
    # A trait says why, and a pair is easier to read than a triple, so each may explain a bit less.
    for suffices, preferred in (
        (_TRAIT_SUFFICES, [term for term in terms if term.parts[0].kind == "trait"]),
        (_PAIR_SUFFICES, [term for term in terms if len(term.parts) == 2]),
    ):
        best = max(preferred, key=lambda term: term.fit.share, default=None)
        if best and best.fit.share >= suffices * most:
            return best
    # Where much is left over, a derived quantity often leads only by blending several parameters.
    close = [term for term in terms if term.fit.share >= most * (1 - _BLENDING * (1 - most))]
    least = min(map(_remoteness, close))
    plainest = [term for term in close if _remoteness(term) == least]
    most = max(term.fit.share for term in plainest)
    return next(term for term in plainest if term.fit.share >= most - _NEAR)


def _remoteness(term: Term) -> int:
    """How far it is from what the user sets."""
    return sum(("parameter", "size", "device", "trait").index(part.kind) for part in term.parts)


def _shapes(
    values: Floats, terms: list[Term], found: Sequence[Quantity], same: dict[str, str]
) -> dict[str, float]:
    """For each size that matters, the share that its sides explain beyond all other terms."""
    used = {term.name for term in terms if term.gain >= 2 * SHAPE_MATTERS}
    axes: dict[str, Axis] = {quantity.name: quantity.axis for quantity in found}
    shapes = {}
    for size in (q for q in found if q.kind == "size" and same.get(q.name, q.name) in used):
        if not size.sources:
            continue
        others = [t.fit.groups for t in terms if not _touches(t, size.sources)]
        left = residuals(values, [size.axis.codes.astype(np.intp), *others])
        target, sides = Target(left), [axes[name] for name in size.sources]
        options = [sides, *([side] for side in sides), *([size.axis, side] for side in sides)]
        share = max(0, *(target.fit(o).share for o in options)) * left.var() / values.var()
        # The sides may also act through interactions, and then their share has no single figure.
        involved = sum(term.gain for term in terms if _touches(term, size.sources))
        if share >= SHAPE_MATTERS or involved < SHAPE_MATTERS:
            shapes[size.name] = share
    return shapes


def _touches(term: Term, sides: tuple[str, ...]) -> bool:
    return any(
        (part.sources[0] if part.kind == "trait" else part.name) in sides for part in term.parts
    )


def _axes(target: Target, terms: list[Term], columns: list[Quantity]) -> tuple[str, str] | None:
    """The two columns whose heatmap holds the most of the variance."""
    if not terms or len(columns) < 2:
        return None
    first = terms[0].parts[0]
    leading = first.sources[0] if first.kind == "trait" else first.name
    x = next((quantity for quantity in columns if quantity.name == leading), columns[0])
    others = [quantity for quantity in columns[:_MOST_IN_PAIRS] if quantity is not x]
    shares = {y.name: target.fit([x.axis, y.axis]).share for y in others}
    # Where none adds anything, a side of the size shows that its shape does not matter.
    ordered = [name for name in (*x.sources, *shares) if name in shares]
    return x.name, next(name for name in ordered if shares[name] >= max(shares.values()) - _NEAR)
