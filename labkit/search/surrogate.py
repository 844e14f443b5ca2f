"""A Gaussian process over a grid, which learns how much each way of differing matters."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import lapack

from labkit.search.grid import Axis, Grid, Rows, products

Floats = NDArray[np.floating]

# What a full step along each kind of feature adds to the squared distance, before any fitting.
_WEIGHTS = {"order": 1.2, "identity": 0.15, "switch": 0.375, "power": 0.15, "size": 0.6, "hint": 3}
_TYPICAL_PARAMETERS = 7  # with more than this, each is expected to matter less
_NOISE = 0.02
_PRIOR_SIGMA = 0.5  # of each weight's logarithm
_FIT_STEPS, _FIT_RATE = 5, 0.15
_MOST_LEVELS = 256


@dataclass(frozen=True)
class _Feature:
    codes: NDArray[np.integer]
    gaps: Floats  # the squared distance between each pair of codes
    weight: float


def _identity(codes: NDArray[np.integer], kind: str) -> _Feature:
    return _Feature(codes, 1 - np.eye(int(codes.max()) + 1, dtype=np.float32), _WEIGHTS[kind])


def _order(axis: Axis, kind: str) -> _Feature:
    places = np.linspace(0, 1, len(axis.values))
    if axis.values[0] > 0 and kind != "hint":
        logs = np.log(axis.values.astype(float))
        places = (places + (logs - logs[0]) / (logs[-1] - logs[0])) / 2
    codes = axis.codes
    if len(places) > _MOST_LEVELS:
        codes = np.rint(places * (_MOST_LEVELS - 1)).astype(np.uint8)[codes]
        places = np.linspace(0, 1, _MOST_LEVELS)
    return _Feature(
        codes, np.subtract.outer(places, places).astype(np.float32) ** 2, _WEIGHTS[kind]
    )


def alignment(axis: Axis) -> NDArray[np.bool_] | None:
    """Which values are powers of two, for a size that has enough values for that to be a trait."""
    if axis.counts_things and len(axis.values) > 4:
        powers = axis.powers_of_two()
        return powers if powers.any() and not powers.all() else None
    return None


def _features(grid: Grid, hints: Floats | None) -> list[_Feature]:
    features = []
    for axis in grid.axes:
        if len(axis.values) == 2 or not axis.numeric:
            features.append(_identity(axis.codes.astype(np.intp) % _MOST_LEVELS, "switch"))
            continue
        features.append(_order(axis, "order"))
        if len(axis.values) <= _MOST_LEVELS:
            features.append(_identity(axis.codes, "identity"))
        if (powers := alignment(axis)) is not None:
            features.append(_identity(powers.astype(np.uint8)[axis.codes], "power"))
    features += [_order(size, "size") for size in products(grid.axes) if len(size.values) > 1]
    if hints is not None and np.ptp(hints):
        features.append(_order(Axis.of("hint", hints), "hint"))
    return features


def _matern(squared: Floats) -> tuple[Floats, Floats]:
    """Matérn 3/2, and its slope against the squared distance."""
    scaled = np.sqrt(3 * squared)
    decay = np.exp(-scaled)
    return (1 + scaled) * decay, -1.5 * decay


class Surrogate:
    """Its methods take tried rows, and their standardised scores."""

    def __init__(self, grid: Grid, hints: Floats | None = None) -> None:
        self._features = _features(grid, hints)
        share = min(1, _TYPICAL_PARAMETERS / max(len(grid.axes), 1))
        self._prior = np.log([*(share * feature.weight for feature in self._features), _NOISE])
        self._weights = np.exp(self._prior)  # the last is the noise

    def learn(self, rows: Rows, scores: Floats) -> None:
        """Climb the posterior of the weights, starting afresh from the prior."""
        count, logs = len(rows), self._prior.copy()
        gaps = np.stack([f.gaps[:, f.codes[rows]][f.codes[rows]].ravel() for f in self._features])
        for _ in range(_FIT_STEPS):
            weights = np.exp(logs)
            squared = (weights[:-1].astype(np.float32) @ gaps).reshape(count, count)
            kernel, slope = _matern(squared)
            whitening = _whitening(kernel, weights[-1])
            inverse = whitening.T @ whitening
            solved = inverse @ scores
            pull = (np.outer(solved, solved) / (scores @ solved / count + 1e-9) - inverse) / 2
            likelihood = np.append(gaps @ (pull * slope).astype(np.float32).ravel(), pull.trace())
            gradient = likelihood * weights - (logs - self._prior) / _PRIOR_SIGMA**2
            logs += _FIT_RATE * np.clip(gradient, -2, 2)
        self._weights = np.exp(logs)

    def predict(self, rows: Rows, scores: Floats, wanted: Rows) -> tuple[Floats, Floats]:
        """The mean and the standard deviation at `wanted`."""
        kernel = _matern(self._squared_distances(np.append(rows, wanted), rows))[0]
        whitening = _whitening(kernel[: len(rows)], self._weights[-1])
        reach, whitened = kernel[len(rows) :] @ whitening.T.astype(np.float32), whitening @ scores
        unexplained = np.maximum(1 - np.einsum("ij,ij->i", reach, reach), 1e-6)
        return reach @ whitened, np.sqrt(unexplained * (np.mean(whitened**2) + 1e-9))

    def _squared_distances(self, rows: Rows, others: Rows) -> Floats:
        """One sparse product picks each feature's gaps, weights them and sums them."""
        gaps = [feature.gaps[:, feature.codes[others]] for feature in self._features]
        starts = np.cumsum([0, *map(len, gaps)])
        picks = np.column_stack([feature.codes[rows] for feature in self._features]) + starts[:-1]
        weights = np.tile(self._weights[:-1].astype(np.float32), len(rows))
        picker = sparse.csr_array(
            (weights, picks.ravel(), np.arange(len(rows) + 1) * len(gaps)), (len(rows), starts[-1])
        )
        return picker @ np.concatenate(gaps)


def _whitening(kernel: Floats, noise: float) -> Floats:
    """The inverse of the covariance's Cholesky factor."""
    factor = np.linalg.cholesky(kernel + (noise + 1e-3) * np.eye(len(kernel)))
    return lapack.dtrtri(factor, lower=True)[0]
