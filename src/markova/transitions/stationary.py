"""How a stationary start depends on the transitions, for stacks of small chains."""

import numpy as np

from markova.arrays import Floats, ratio


def _solve(dense: Floats, vectors: Floats, *, transposed: bool) -> Floats:
    """Solve with I - A + c. The constant c is on the scale of the moves, so a sticky chain keeps its digits."""
    identity = np.eye(dense.shape[-1])
    away = dense * (1 - identity)
    leaving = away.sum(axis=-1, keepdims=True)
    scale = leaving.sum(axis=-2, keepdims=True) / len(identity) + 1e-300
    system = (identity * (leaving + 1e-14 * scale) - away) / scale + 1
    solution = np.linalg.solve(system.swapaxes(-1, -2) if transposed else system, vectors[..., None])
    return (solution if transposed else solution / scale)[..., 0]


def rough_distributions(dense: Floats) -> Floats:
    """Stationary distributions to an absolute 1e-14 or so, which is enough to compare starts."""
    shares = np.maximum(_solve(dense, np.ones(dense.shape[:-1]), transposed=True), 0.0)
    return shares / shares.sum(axis=-1, keepdims=True)


def elasticities(dense: Floats, shares: Floats, counts: Floats) -> Floats:
    """Each transition times the derivative in it of sum(counts * log(shares)), up to a multiple of its row."""
    worth = _solve(dense, ratio(counts, shares) - counts.sum(axis=-1, keepdims=True), transposed=False)
    return dense * shares[..., None] * (worth[..., None, :] - worth[..., None])
