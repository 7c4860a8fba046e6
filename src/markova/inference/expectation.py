"""The E-step: expected counts and each term's statistics, with no steps x states array."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from markova.arrays import Floats, Integers
from markova.inference.chain import Chain
from markova.inference.passes import run_pass
from markova.inference.problem import Stretch
from markova.inference.runner import Question
from markova.inference.smoothing import smoothing_step
from markova.inference.striding import COUNTS, StridedChain, strided
from markova.kernels.launch import round_up
from markova.kernels.pieces import add_totals
from markova.kernels.records import SMOOTHED_TILE, Step, address
from markova.kernels.rings import Weight
from markova.kernels.terms import Term, resized


@dataclass(slots=True)
class Expectations:
    """Sums over all sequences, each times its weight. If `dead_row` is set, they leave something out."""

    logs: Floats  # each sequence's log-likelihood, unweighted
    dead_row: int | None
    first: Floats  # smoothed probabilities at first steps, shaped like the chain's start
    last: Floats
    moves: Floats  # uses of each of the matrix's moves
    digests: list[Any]  # in their place, for a varying chain
    totals: list[Floats]  # of each term that has any


def expectations(
    chain: Chain,
    terms: Sequence[Term],
    offsets: Integers,
    *,
    tallied: Sequence[Term] = (),
    weights: Floats | None = None,
    stretch: Stretch | None = None,
) -> Expectations:
    """Smooth the data under `terms`, and add up the statistics of `tallied`.

    No weight may be above 1, or a sum might overflow.
    """
    job = COUNTS if stretch is None and all(own is term for own in tallied for term in terms) else None
    chain, terms, offsets = strided(chain, terms, offsets, job)
    learnt = [term for term in (terms[: len(tallied)] if isinstance(chain, StridedChain) else tallied) if term.learnt]
    steps, places, height, end = [], {}, chain.states, round_up(2 * chain.log_start.size, 8)
    for term in sorted(learnt, key=lambda term: -term.height):
        steps += [*resized(SMOOTHED_TILE, height, term.height), tally := term.tally()]
        places[id(term)], height, end = slice(end, end + tally.sums), term.height, end + round_up(tally.sums, 8)

    def back(kind: type[Weight], width: int) -> list[Step]:
        return [smoothing_step(chain, kind, width, pairs=True), *steps]

    done = run_pass(Question(chain, terms, back=back, sums=True, weights=weights), offsets, stretch)
    merged: dict[tuple[type[Weight], int], Floats] = {}
    digests: list[Any] = []
    for batch in filter(None, done.batches):
        digests += batch.digests
        if (totals := merged.setdefault((batch.kind, batch.width), batch.totals)) is not batch.totals:
            add_totals(address(totals), address(batch.totals), len(totals))
    sums, moves = np.zeros(end), None
    for key, totals in merged.items():
        add_totals(address(sums), address(totals), end)
        if not (chain.in_waves or (chain.counts_by_row and digests)):
            counted = chain.counted(*key, done.question.pipeline(*key, True).last_sums(totals))
            if chain.varying is None:
                moves = counted if moves is None else moves + counted
            else:
                digests.append(counted)
    ends = sums[: 2 * chain.log_start.size].reshape(2, *chain.log_start.shape)
    shaped = [term.totals(sums[places[id(term)]]) for term in learnt]
    if moves is None:
        moves = np.zeros(len(chain.matrix.values))
    elif isinstance(chain, StridedChain):
        moves, within = chain.unfolded(moves)
        shaped = [kept + within for kept in shaped]
    return Expectations(done.logs(), done.first_dead_row(), ends[0], ends[1], moves, digests, shaped)
