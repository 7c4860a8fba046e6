"""Pseudo-residuals: where each observation fell in its one-step forecast, on the scale of a standard normal."""

from collections.abc import Hashable, Sequence

import numpy as np

from markova.arrays import Floats, Integers, ratio
from markova.emissions.columns import Emissions
from markova.emissions.family import Family
from markova.emissions.sample import Sample
from markova.errors import MarkovaError
from markova.inference.filtering import filtered
from markova.inference.problem import Problem

_OPPOSITE_TOLERANCE = 1e-5  # radians; pi to five decimals is within it
_ANGLE_RESOLUTION = np.radians(0.5)


def predicted(problem: Problem) -> Floats:
    """P(inner state at t given the data before t), as (rows, states)."""
    from scipy import sparse

    chain, matrix, offsets = problem.chain, problem.chain.matrix, problem.sequences.offsets
    table, edges = np.maximum(filtered(problem, inner=True), 0.0), np.arange(len(matrix.source))
    if chain.varying is None:
        table = table @ sparse.csr_array((matrix.values, (matrix.source, matrix.target)), (matrix.size, matrix.size))
    else:
        arriving = sparse.csr_array((np.ones(len(edges)), (edges, matrix.target)), (len(edges), matrix.size))
        for start in range(0, len(table), chain.stretch()):
            rows = slice(start, start + chain.stretch())
            table[rows] = (table[rows][:, matrix.source] * np.exp(chain.move_logs(rows))) @ arriving
    table, filled = np.roll(table, 1, axis=0), np.flatnonzero(np.diff(offsets))
    table[offsets[filled]] = np.exp(chain.start_logs(filled))
    return ratio(table, table.sum(axis=1, keepdims=True))


def _compute_circular_cdf(family: Family, weights: Floats, x: Floats, directions: Floats) -> Floats:
    """The forecast probability of the arc up to each angle, from the point opposite the forecast's mean direction."""
    start = directions - np.copysign(np.pi, directions)
    arcs = (x - start) % (2 * np.pi)
    # An angle at that very point, such as an exact reversal, was rounded to it from somewhere near.
    is_opposite = np.minimum(arcs, 2 * np.pi - arcs) < _OPPOSITE_TOLERANCE
    x = np.where(is_opposite, (start + _ANGLE_RESOLUTION + np.pi) % (2 * np.pi) - np.pi, x)
    at_start, at_x = (np.einsum("nk,nk->n", weights, family.cdf(angles)) for angles in (start, x))
    return at_x - at_start + (x < start)


def pseudo_residuals(
    predictions: Floats, emissions: Emissions, samples: Sequence[Sample], rng: np.random.Generator | None
) -> dict[Hashable, Floats]:
    """By column, for each family that has a cdf. A count takes the middle of its step in the cdf, or a random point."""
    from scipy import special

    if not any(family.has_cdf for family in emissions.families):
        raise MarkovaError("Pseudo-residuals need ordered observations, and no family of this model has a cdf.")
    found: dict[Hashable, Floats] = {}
    for key, family, sample in zip(emissions.keys or [None], emissions.families, samples, strict=True):
        if family.has_cdf:
            rows, weights = sample.values.astype(float), emissions.weights_for(family, predictions)
            x = family.responses(rows)
            share = 0.5 if rng is None else rng.random(x.shape)
            with np.errstate(all="ignore"):
                upper, atom = (np.einsum("nk,nk...->n...", weights, f(rows)) for f in (family.cdf, family.atom))
                if (resultants := family.compute_resultants()) is not None:
                    upper = _compute_circular_cdf(family, weights, x, np.angle(weights @ resultants))
            # A float cannot tell 1 from what is within 1e-16 of it, so both tails stop there, at about 8.2.
            levels = np.where(x == x, np.clip(upper - share * atom, 2.0**-53, 1 - 2.0**-53), np.nan)
            columns = special.ndtri(levels).reshape(len(x), int(np.prod(x.shape[1:]))).T
            unnamed = ["residual"] if x.ndim == 1 else range(len(columns))
            found |= dict(
                zip(key if isinstance(key, tuple) else unnamed if key is None else [key], columns, strict=True)
            )
    return found


def autocorrelations(values: Floats, offsets: Integers, most: int) -> tuple[Floats, Floats]:
    """At lags from 1 to at most `most`, within sequences; and the pairs of values behind each."""
    lengths, seen = np.diff(offsets), values == values
    steps, centred = (
        np.arange(len(values)) - np.repeat(offsets[:-1], lengths),
        np.nan_to_num(values - values[seen].mean()),
    )
    sums = []
    for lag in range(1, max(1, min(most, lengths.max() // 2)) + 1):
        both = (steps[lag:] >= lag) & seen[lag:] & seen[:-lag]
        sums.append(((centred[lag:] * centred[:-lag]) @ both, both.sum()))
    products, pairs = np.array(sums).T
    return ratio(products, pairs * values[seen].var()), pairs
