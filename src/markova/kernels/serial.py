"""Walks along the chain that take one state at a time: drawing paths, and the probabilities of pairs."""

import math

from markova.kernels.compiling import helper, kernel
from markova.kernels.forward import SAFE
from markova.kernels.memory import Scalars, floats, integers, octets
from markova.kernels.records import Moves, moves_at


@helper
def _draw(weights: Scalars, count: int, target: float) -> int:
    """The entry at which the running sum passes `target`. Rounding never picks one of weight zero."""
    chosen = -1
    for entry in range(count):
        if weights[entry] > 0:
            chosen = entry
            target -= weights[entry]
            if target < 0:
                break
    return chosen


@helper
def _arrivals(moves: Moves, values: Scalars, filtered: Scalars, state: int, weights: Scalars) -> float:
    """Weigh each edge into `state` by the chance that the chain came along it. Return the total.

    A negative entry of `filtered` or of `values` is the log of a probability too small for a float.
    """
    first, count = integers(moves.first)[state], integers(moves.first)[state + 1] - integers(moves.first)[state]
    source, edge = integers(moves.other + 8 * first), integers(moves.edge + 8 * first)
    total = 0.0
    for entry in range(count):
        weights[entry] = max(filtered[source[entry]], 0.0) * max(values[edge[entry]], 0.0)
        total += weights[entry]
    if total > SAFE:
        return total
    top, total = -math.inf, 0.0
    for entry in range(count):
        weight, value = filtered[source[entry]], values[edge[entry]]
        weights[entry] = (weight if weight < 0 else math.log(weight)) + (value if value < 0 else math.log(value))
        top = max(top, weights[entry])
    for entry in range(count):
        weights[entry] = math.exp(weights[entry] - top) if top > -math.inf else 0.0
        total += weights[entry]
    return total


@kernel
def draw_forward(moves_to: int, stop_at: int, uniforms_at: int, count: int, path_at: int) -> None:
    """Continue a path from `path[0]` for `count` moves. Where it stops, write -1 and go no further."""
    moves, uniforms, path = moves_at(moves_to), floats(uniforms_at), integers(path_at)
    first = integers(moves.first)
    for t in range(count):
        state = path[t]
        target = uniforms[t] - (floats(stop_at)[state] if stop_at else 0.0)
        entry = (
            -1
            if target < 0
            else _draw(floats(moves.values + 8 * first[state]), first[state + 1] - first[state], target)
        )
        if entry < 0:
            path[t + 1] = -1
            return
        path[t + 1] = integers(moves.other)[first[state] + entry]


@kernel
def draw_backward(
    moves_from: int,
    values_at: int,
    stride: int,
    filtered_at: int,
    states: int,
    rows: int,
    uniforms_at: int,
    path_at: int,
    work_at: int,
) -> None:
    """Fill each of a path's first `rows` entries that is still -1, from last to first, given the state after it.

    The moves out of row t have their values `stride` bytes after those of the row before.
    """
    moves, path, weights = moves_at(moves_from), integers(path_at), floats(work_at)
    first = integers(moves.first)
    for t in range(rows - 1, -1, -1):
        if path[t] < 0:
            state = path[t + 1]
            total = _arrivals(
                moves, floats(values_at + stride * t), floats(filtered_at + 8 * states * t), state, weights
            )
            entry = _draw(weights, first[state + 1] - first[state], total * floats(uniforms_at)[t])
            path[t] = integers(moves.other)[first[state] + entry]


@kernel
def join_pairs(
    moves_from: int,
    values_at: int,
    stride: int,
    filtered_at: int,
    smoothed_at: int,
    states: int,
    shown: int,
    rows_at: int,
    count: int,
    out: int,
    work_at: int,
) -> None:
    """Add P(state i at rows[n], state j at the next row), given all the data, to out[n, i % shown, j % shown]."""
    moves, weights = moves_at(moves_from), floats(work_at)
    first, source = integers(moves.first), integers(moves.other)
    for n in range(count):
        t, pairs, values = integers(rows_at)[n], floats(out + 8 * shown * shown * n), floats(values_at + stride * n)
        for j in range(states):
            later = floats(smoothed_at)[(t + 1) * states + j]
            total = _arrivals(moves, values, floats(filtered_at + 8 * states * t), j, weights) if later > 0 else 0.0
            if total > 0:
                for entry in range(first[j], first[j + 1]):
                    i = source[entry]
                    cell = i * shown + j if states == shown else i % shown * shown + j % shown
                    pairs[cell] += weights[entry - first[j]] / total * later


@kernel
def follow(successors_at: int, shown: int, path_at: int, firsts_at: int, count: int) -> None:
    """Turn a path of the user's states into the one of inner states that makes it. A first row's state is its own."""
    successors, path, firsts = integers(successors_at), integers(path_at), octets(firsts_at)
    for t in range(1, count):
        if not firsts[t]:
            path[t] = successors[path[t - 1] * shown + path[t]]
