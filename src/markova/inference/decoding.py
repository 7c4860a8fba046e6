"""Single paths: the likeliest, the one that is right at most steps, and the probability of any."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from markova.arrays import Floats, Integers, log
from markova.inference.chain import Chain, Made, Varying
from markova.inference.passes import Pass, run_pass
from markova.inference.problem import Problem
from markova.inference.runner import Question, Stages
from markova.inference.smoothing import smoothed
from markova.inference.striding import BEST, strided
from markova.kernels import best_path, serial
from markova.kernels.records import FILTERED_TILE, Step, address, stage_kernel
from markova.kernels.rings import Weight
from markova.kernels.terms import Table, Term, tabulate

_CHUNK = 2**20  # log densities held at once


def tracing(chain: Chain, path: Integers) -> Stages:
    def back(kind: type[Weight], width: int) -> list[Step]:
        moves = chain.moves(kind, width, back=True)
        trace = Step(stage_kernel(best_path.trace, kind, width), FILTERED_TILE, chain.states, moves)
        return [trace, chain.path_step(path)]

    return back


def trace_best(problem: Problem, offsets: Integers | None = None) -> tuple[Integers, Pass]:
    """The likeliest path of inner states through each sequence, laid end to end."""
    offsets = problem.sequences.offsets if offsets is None else offsets
    path = np.empty(offsets[-1], np.int64)

    def traced(chain: Chain, terms: Sequence[Term], steps: Integers) -> Pass:
        return run_pass(Question(chain, terms, best=True, back=tracing(chain, path)), steps, problem.stretch)

    done = traced(*strided(problem.chain, problem.terms, offsets, None if problem.stretch else BEST))
    if done.first_dead_row() is not None and done.question.chain is not problem.chain:
        done = traced(problem.chain, problem.terms, offsets)  # the row to blame may be in a gap
    return path, done.require_possible(problem.sequences)


def shown(chain: Chain, paths: Integers) -> Integers:
    return paths if chain.shown == chain.states else paths % chain.shown


def viterbi(problem: Problem) -> tuple[Integers, Floats]:
    """The likeliest paths, and the log joint probability of each with its sequence."""
    path, done = trace_best(problem)
    path = shown(problem.chain, path)
    again = done.lost_digits() and problem.stretch is None
    return path, log_probabilities(problem, path[None])[0] if again else done.logs()


def _possible(logs: Floats) -> Floats:
    return np.where(logs > -np.inf, 0.0, -np.inf)


def posterior_path(problem: Problem) -> tuple[Integers, Floats]:
    """The possible paths with the greatest sum of smoothed probabilities: Viterbi, with those as the scores."""
    chain, scores = problem.chain, np.tile(smoothed(problem), _height(problem) // problem.chain.shown)
    for start, densities in _densities(problem):
        scores[start : start + len(densities)][densities == -np.inf] = -np.inf
    ending, varying = None if chain.ending is None else np.sign(chain.ending), chain.varying

    def make(points: Any) -> Made:
        logs = _possible(chain.varying.make(points).logs)  # type: ignore[union-attr]
        return Made(logs, np.exp(logs), np.copy)

    varying = varying and Varying(varying.codes, make)
    matrix = chain.matrix.with_values(np.sign(chain.matrix.values))
    allowed = Chain(matrix, _possible(chain.log_start), ending, varying, chain.start_of)
    path = shown(chain, trace_best(Problem(allowed, [Table(scores)], problem.sequences))[0])
    return path, log_probabilities(problem, path[None])[0]


def _height(problem: Problem) -> int:
    return max(term.height for term in problem.terms)


def _densities(problem: Problem) -> Iterator[tuple[int, Floats]]:
    states, rows = _height(problem), problem.sequences.rows
    size = max(1, _CHUNK // states)
    return ((start, tabulate(problem.terms, states, start, min(start + size, rows))) for start in range(0, rows, size))


def log_probabilities(problem: Problem, paths: Integers) -> Floats:
    """log P(path, data) as (paths, sequences), for `paths` of (paths, rows) in the user's states."""
    chain, offsets, rows = problem.chain, problem.sequences.offsets, paths.shape[1]
    filled = np.flatnonzero(np.diff(offsets))
    firsts, lasts = offsets[filled], offsets[filled + 1] - 1
    steps, totals = np.empty(paths.shape), np.zeros((len(paths), len(offsets) - 1))
    if chain.shown < chain.states:
        paths, opens = paths.copy(), np.zeros(paths.shape, bool)
        opens[:, firsts] = True
        serial.follow(address(chain.successors), chain.shown, address(paths), address(opens), paths.size)
    for start in range(0, rows - 1, chain.stretch()):
        stop = min(start + chain.stretch(), rows - 1)
        steps[:, start + 1 : stop + 1] = chain.log_of(
            np.arange(start, stop), paths[:, start:stop], paths[:, start + 1 : stop + 1]
        )
    starts = np.broadcast_to(chain.start_logs(filled), (len(filled), chain.states))
    steps[:, firsts] = starts[np.arange(len(filled)), paths[:, firsts]]
    if chain.ending is not None:
        steps[:, lasts] += log(chain.ending)[paths[:, lasts]]
    for start, densities in _densities(problem):
        some = slice(start, start + len(densities))
        steps[:, some] += densities[np.arange(len(densities)), paths[:, some] % densities.shape[1]]
    if len(filled):
        totals[:, filled] = np.add.reduceat(steps, firsts, axis=1)
    return totals
