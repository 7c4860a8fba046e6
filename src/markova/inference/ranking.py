"""The n likeliest paths, without looking at the rest.

Every path is an earlier one that turns aside at some step and takes the best way back from there. Viterbi's scores
say what each turn costs, so a heap of turns gives the paths in order.
"""

import heapq

import numpy as np

from markova.arrays import Floats, Integers
from markova.inference.chain import Chain
from markova.inference.decoding import log_probabilities, shown, trace_best
from markova.inference.passes import run_pass
from markova.inference.problem import Problem
from markova.inference.runner import Question
from markova.kernels.best_path import TIE
from markova.kernels.records import FILTERED_TILE
from markova.kernels.terms import write_step


def _cheapest_turns(chain: Chain, scores: Floats, path: Integers, before: int, n: int) -> tuple[Floats, Integers]:
    """The costs of the n cheapest turns off `path` before step `before`, and each as step * states + state."""
    steps, states = scores.shape
    costs, turns = np.empty(0), np.empty(0, np.int64)
    for start in range(0, before, size := chain.stretch()):
        rows = np.arange(start, min(start + size, before))
        ways = scores[rows] + chain.log_of(rows, np.arange(states)[:, None], path[np.minimum(rows + 1, steps - 1)]).T
        if rows[-1] == steps - 1:
            ways[-1] = scores[-1]
        taken = np.arange(len(rows)), path[rows]
        losses = ways[taken][:, None] - ways
        losses[taken] = np.inf
        cheap = np.flatnonzero(losses < (costs.max() if len(costs) == n else np.inf))
        costs, turns = np.append(costs, losses.flat[cheap]), np.append(turns, cheap + start * states)
        if len(costs) > n:
            kept = np.argpartition(costs, n)[:n]
            costs, turns = costs[kept], turns[kept]
    order = np.lexsort((turns, costs))
    return costs[order], turns[order]


def best_paths(problem: Problem, n: int) -> tuple[Integers, Floats]:
    """Up to n possible paths as (paths, steps), best first, and their log joint probabilities."""
    chain, sequences = problem.chain, problem.sequences
    paths, scores = [trace_best(problem)[0]], np.empty((sequences.rows, chain.states))
    run_pass(
        Question(chain, problem.terms, best=True, ahead=lambda *_: [write_step(FILTERED_TILE, scores)]),
        sequences.offsets,
    )
    menus: list[tuple[Floats, Integers]] = []  # for each path, its turns and their costs against the best path
    heap: list[tuple[float, int, int]] = []  # a cost, a path, and its cheapest turn that is not yet taken
    cost, step = 0.0, sequences.rows
    while len(paths) < n:
        costs, turns = _cheapest_turns(chain, scores, paths[-1], step, n - len(paths))
        menus.append((costs + cost, turns))
        if len(turns):
            heapq.heappush(heap, (cost + costs[0], len(paths) - 1, 0))
        if not heap:
            break
        cost, parent, turn = heapq.heappop(heap)
        if turn + 1 < len(menus[parent][0]):
            heapq.heappush(heap, (menus[parent][0][turn + 1], parent, turn + 1))
        step, state = divmod(int(menus[parent][1][turn]), chain.states)
        only = Problem(chain.ending_with(np.eye(1, chain.states, state)[0]), problem.terms, sequences)
        paths.append(np.concatenate([trace_best(only, np.array([0, step + 1]))[0], paths[parent][step + 1 :]]))
    found = shown(chain, np.array(paths[:n], np.int64).reshape(min(n, len(paths)), sequences.rows))
    return found, descending(log_probabilities(problem, found)[:, 0])


def descending(logs: Floats) -> Floats:
    """Log-probabilities that are in order but for rounding, with tied ones made equal."""
    return np.minimum.accumulate(logs)


def rank(logs: Floats) -> Integers:
    """The order of `logs` from greatest to least. Ties keep their order."""
    order = np.argsort(-logs)
    with np.errstate(invalid="ignore"):
        level = np.append(0, np.cumsum(-np.diff(logs[order]) > TIE))
    return np.sort(level * len(logs) + order) % len(logs)
