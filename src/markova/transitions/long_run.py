"""Where the chain spends its time in the long run."""

import numpy as np

from markova.arrays import Floats, Integers, log
from markova.errors import ModelError
from markova.transitions.matrix import Matrix

MOST_STATES = 20_000  # the elimination holds a square array


def closed_classes(matrix: Matrix) -> Integers:
    """For each state, the number of the closed set of states that it belongs to; -1 if the chain can leave it."""
    used = matrix.values > 0
    if used.sum() == matrix.size**2:
        return np.zeros(matrix.size, np.int64)
    from scipy.sparse import csgraph

    count, labels = csgraph.connected_components(matrix.graph(), connection="strong")
    source, target = labels[matrix.source[used]], labels[matrix.target[used]]
    closed = np.ones(count, bool)
    closed[source[source != target]] = False
    return np.where(closed, np.cumsum(closed) - 1, -1)[labels]


def is_irreducible(matrix: Matrix) -> bool:
    """Whether every state can reach every other."""
    return bool((closed_classes(matrix) == 0).all())


def log_long_run(matrix: Matrix, start: Floats | None = None, classes: Integers | None = None) -> Floats:
    """The log of the share of time in each state. With no `start`, the answer must not depend on one.

    States are eliminated one at a time (Grassmann, Taksar and Heyman). Nothing is subtracted, so a chain that moves
    once in 1e20 steps keeps all its digits.
    """
    size = matrix.size
    if size > MOST_STATES:
        raise ModelError(f"A stationary distribution is limited to {MOST_STATES:,} states, and there are {size:,}.")
    classes = closed_classes(matrix) if classes is None else classes
    kept = int(classes.max()) + 1
    if start is None and kept > 1:
        raise ModelError(
            f"initial='stationary' is ambiguous: the chain has {kept} sets of states that it never leaves, "
            "each with its own stationary distribution. Give initial as probabilities."
        )
    # One state of each closed class goes first, and is never eliminated. The start is row 0, which nothing enters.
    rank = np.arange(size) + kept
    rank[[int(np.argmax(classes == c)) for c in range(kept)]] = range(kept)
    order = np.argsort(rank)
    flow = np.zeros((size + 1, size + 1))
    flow[0, 1:] = 1 / size if start is None else start[order]
    flow[1:, 1:] = matrix.dense[order][:, order]
    leaving = np.ones(size + 1)
    for n in range(size, kept, -1):
        leaving[n] = flow[n, :n].sum() or np.finfo(float).smallest_subnormal
        into = np.flatnonzero(flow[:n, n]) if n > 32 else slice(n)
        flow[into, :n] += flow[into, n, None] * (flow[n, :n] / leaving[n])

    logs, log_flow, log_leaving = np.zeros(size + 1), log(flow), np.log(leaving)
    logs[0] = -np.inf
    for n in range(kept + 1, size + 1):
        logs[n] = np.logaddexp.reduce(logs[:n] + log_flow[:n, n]) - log_leaving[n]
    shares = np.full(size, -np.inf)
    for c in range(kept):
        members = classes[order] == c
        shares[order[members]] = logs[1:][members] - np.logaddexp.reduce(logs[1:][members]) + log_flow[0, 1 + c]
    return shares - np.logaddexp.reduce(shares)
