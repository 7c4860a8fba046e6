"""The forward pass alone: the likelihood, and each state's probability given the past."""

import numpy as np

from markova.arrays import Floats, log
from markova.inference.chain import Chain
from markova.inference.passes import Pass, run_pass
from markova.inference.problem import Problem
from markova.inference.runner import Question, Stages
from markova.inference.striding import LIKELIHOOD, strided
from markova.kernels import tiles
from markova.kernels.compiling import LANES
from markova.kernels.records import FILTERED_TILE, SMOOTHED_TILE, Step, stage_kernel
from markova.kernels.terms import resized, result_table, write_step


def forward(problem: Problem) -> Pass:
    job = None if problem.stretch else LIKELIHOOD
    chain, terms, offsets = strided(problem.chain, problem.terms, problem.sequences.offsets, job)
    return run_pass(Question(chain, terms), offsets, problem.stretch)


def log_likelihoods(problem: Problem) -> Floats:
    """log P(data) of each sequence."""
    return forward(problem).logs()


def writing_filtered(chain: Chain, table: Floats, *, tiny_as_logs: bool = False) -> Stages:
    def stages(kind: type, width: int) -> list[Step]:
        publish = Step(stage_kernel(tiles.publish, kind, LANES), FILTERED_TILE, chain.states, option=tiny_as_logs)
        return [publish, *resized(SMOOTHED_TILE, chain.states, table.shape[1]), write_step(SMOOTHED_TILE, table)]

    return stages


def filtered(problem: Problem, *, inner: bool = False) -> Floats:
    """P(state at t given data up to t), as (rows, states). An ending counts as part of the last row's data.

    `inner` gives the chain's own states, with a probability too small for a float as its log, which is negative.
    """
    chain = problem.chain
    table = result_table(problem.sequences.rows, chain.states if inner else chain.shown)
    question = Question(chain, problem.terms, ahead=writing_filtered(chain, table, tiny_as_logs=inner))
    run_pass(question, problem.sequences.offsets, problem.stretch).require_possible(problem.sequences)
    return table


def as_logs(signed: Floats) -> Floats:
    """The logs of inner filtered probabilities."""
    return np.where(signed < 0, signed, log(np.abs(signed)))
