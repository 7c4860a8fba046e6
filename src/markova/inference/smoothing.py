"""Each state's probability, and each pair's, given all the data."""

import numpy as np

from markova.arrays import Floats
from markova.inference.chain import Chain
from markova.inference.filtering import filtered
from markova.inference.passes import run_pass
from markova.inference.problem import Problem
from markova.inference.runner import Question, Stages
from markova.kernels import backward, serial
from markova.kernels.records import DENSITY_TILE, SMOOTHED_TILE, SPARSE, Step, address, stage_kernel
from markova.kernels.rings import Scaled, Weight
from markova.kernels.terms import resized, result_table, write_step
from markova.parallel import run_tasks


def smoothing_step(chain: Chain, kind: type[Weight], width: int, *, pairs: bool = False) -> Step:
    moves = chain.moves(kind, width, back=True)
    return Step(stage_kernel(backward.smooth, kind, width), DENSITY_TILE, chain.states, moves, option=pairs)


def writing_smoothed(chain: Chain, table: Floats) -> Stages:
    writing = [*resized(SMOOTHED_TILE, chain.states, table.shape[1]), write_step(SMOOTHED_TILE, table)]
    return lambda kind, width: [smoothing_step(chain, kind, width), *writing]


def smoothed(problem: Problem, states: int | None = None) -> Floats:
    """P(state at t given all the data), as (rows, states): the user's, unless more of the chain's are asked for."""
    table = result_table(problem.sequences.rows, states or problem.chain.shown)
    question = Question(problem.chain, problem.terms, back=writing_smoothed(problem.chain, table))
    run_pass(question, problem.sequences.offsets, problem.stretch).require_possible(problem.sequences)
    return table


def pairwise(problem: Problem) -> Floats:
    """P(state i at t, state j at t + 1 given all the data), for each row that is not its sequence's last."""
    chain, rows = problem.chain, np.flatnonzero(problem.sequences.has_next())
    past, whole = filtered(problem, inner=True), smoothed(problem, chain.states)
    pairs = np.zeros((len(rows), chain.shown, chain.shown))
    moves, size = chain.moves(Scaled, 1, form=SPARSE), max(1, 2**19 // len(chain.matrix.source))

    def join(task: int) -> None:
        some, out, work = rows[task * size : (task + 1) * size], pairs[task * size :], np.empty(chain.states)
        values, stride = chain.signed_moves(some)
        given = address(moves), address(values), stride, address(past), address(whole), chain.states, chain.shown
        serial.join_pairs(*given, address(some), len(some), address(out), address(work))

    run_tasks(join, -(-len(rows) // size))
    return pairs
