"""Slow, plain versions of the algorithms. They import nothing from Markova.

`brute_force` checks the plain recursions, and those check the kernels.
"""

import itertools
import math
from typing import NamedTuple

import numba
import numpy as np


def log(p):
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(p, float))


def path_log_probability(initial, transition, logs, ending, path):
    path = np.asarray(path)
    terms = [log(initial)[path[:1]], log(transition)[path[:-1], path[1:]], logs[np.arange(len(path)), path]]
    return math.fsum(np.concatenate([*terms, log(ending)[path[-1:]]]))


def brute_force(initial, transition, logs, ending):
    """Every path's joint probability."""
    paths = itertools.product(range(len(initial)), repeat=len(logs))
    return {path: math.exp(path_log_probability(initial, transition, logs, ending, path)) for path in paths}


class Plain(NamedTuple):
    log_likelihood: float
    filtered: np.ndarray
    smoothed: np.ndarray
    transitions: np.ndarray


# A number is a pair: a mantissa, and a whole exponent of two that has no practical limit.


@numba.njit
def _number(x, exponent=0):
    mantissa, more = math.frexp(x)
    return mantissa, exponent + more


@numba.njit
def _times(a, b):
    return _number(a[0] * b[0], a[1] + b[1])


@numba.njit
def _plus(a, b):
    if a[0] == 0 or b[0] == 0:
        return b if a[0] == 0 else a
    a, b = (a, b) if a[1] >= b[1] else (b, a)
    return _number(a[0] + math.ldexp(b[0], max(b[1] - a[1], -2000)), a[1])


@numba.njit
def _over(a, b):
    return math.ldexp(a[0] / b[0], max(a[1] - b[1], -2000)) if a[0] and b[0] else 0.0


@numba.njit
def _exp(x):
    if x > -700 or x == -np.inf:
        return _number(math.exp(x))
    exponent = int(x / math.log(2))
    return _number(math.exp(x - exponent * math.log(2)), exponent)


@numba.njit
def _forward_backward(initial, transition, logs, ending):
    steps, states = logs.shape
    zero = _number(0.0)
    forward, filtered, smoothed = [zero] * (steps * states), np.zeros(logs.shape), np.zeros(logs.shape)
    for t in range(steps):
        total = zero
        for j in range(states):
            arriving = _number(initial[j]) if t == 0 else zero
            for i in range(states if t else 0):
                arriving = _plus(arriving, _times(forward[(t - 1) * states + i], _number(transition[i, j])))
            forward[t * states + j] = _times(arriving, _exp(logs[t, j]))
            total = _plus(total, forward[t * states + j])
        for j in range(states):
            filtered[t, j] = _over(forward[t * states + j], total)
    backward, total, counts = [_number(p) for p in ending], zero, np.zeros((states, states))
    for j in range(states):
        total = _plus(total, _times(forward[(steps - 1) * states + j], backward[j]))
    for t in range(steps - 1, -1, -1):
        earlier = [zero] * states
        for j in range(states):
            smoothed[t, j] = _over(_times(forward[t * states + j], backward[j]), total)
            later = _times(_exp(logs[t, j]), backward[j])
            for i in range(states if t else 0):
                onward = _times(_number(transition[i, j]), later)
                earlier[i] = _plus(earlier[i], onward)
                counts[i, j] += _over(_times(forward[(t - 1) * states + i], onward), total)
        backward = earlier
    return math.log(total[0]) + total[1] * math.log(2) if total[0] else -np.inf, filtered, smoothed, counts


def _floats(*arrays):
    return [np.array(array, float, order="C") for array in arrays]


def forward_backward(initial, transition, logs, ending):
    shifts = np.nan_to_num(logs.max(axis=1), neginf=0.0)
    value, *rest = _forward_backward(*_floats(initial, transition, logs - shifts[:, None], ending))
    return Plain(value + math.fsum(shifts), *rest)


@numba.njit
def _viterbi(scores, moves, logs, ending):
    came_from = np.zeros(logs.shape, np.int64)
    for t in range(len(logs)):
        before = scores.copy()
        for j in range(len(scores)):
            for i in range(len(scores) if t else 0):
                if i == 0 or before[i] + moves[i, j] > scores[j]:
                    scores[j], came_from[t, j] = before[i] + moves[i, j], i
        scores += logs[t] - logs[t].max()
        scores -= scores.max()
    path = np.empty(len(logs), np.int64)
    path[-1] = (scores + ending).argmax()
    for t in range(len(logs) - 1, 0, -1):
        path[t - 1] = came_from[t, path[t]]
    return path


def viterbi(initial, transition, logs, ending):
    return _viterbi(*_floats(log(initial), log(transition), logs, log(ending)))
