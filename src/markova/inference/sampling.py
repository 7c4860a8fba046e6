"""Random paths: from the chain alone, or given data."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from markova.arrays import Integers
from markova.data.labels import LabelEncoder
from markova.data.sequences import Sequences
from markova.emissions.categorical import draw_columns
from markova.errors import ImpossibleSequenceError, MarkovaError
from markova.inference.chain import Chain
from markova.inference.filtering import filtered
from markova.inference.problem import Problem
from markova.kernels import serial
from markova.kernels.records import SPARSE, address
from markova.kernels.rings import Scaled
from markova.kernels.terms import Table

MOST_DRAWN_STEPS = 100_000_000  # where the chain draws its own length
_CHUNK = 2**20


@dataclass(frozen=True)
class Draw:
    """A simulated sequence. With named columns, `observations` is a dataframe."""

    indices: Integers
    observations: Any
    _names: LabelEncoder = field(repr=False)

    @cached_property
    def states(self) -> list[Any]:
        return self._names.decode(self.indices)


def posterior_paths(problem: Problem, n: int, rng: np.random.Generator) -> Integers:
    """n paths of inner states drawn given the data, as (n, rows): filter forwards, then draw backwards."""
    chain, offsets, rows = problem.chain, problem.sequences.offsets, problem.sequences.rows
    past, paths = filtered(problem, inner=True), np.full((n, rows), -1)
    lasts = offsets[1:][np.diff(offsets) > 0] - 1
    running = np.cumsum(np.maximum(past[lasts], 0.0), axis=1)
    running /= running[:, -1:]
    for some in np.array_split(paths, n * running.size // _CHUNK + 1):
        some[:, lasts] = (running <= rng.random((len(some), len(lasts), 1))).sum(axis=2)
    moves, work = chain.moves(Scaled, 1, form=SPARSE), np.empty(chain.states)
    for start in reversed(range(0, rows, size := chain.stretch())):
        count = min(size, rows - start)
        values, stride = chain.signed_moves(slice(start, start + count))
        given = address(moves), address(values), stride, address(past[start:]), chain.states, count
        for path in paths:
            uniforms = rng.random(count)
            serial.draw_backward(*given, address(uniforms), address(path[start:]), address(work))
    return paths


def prior_paths(chain: Chain, offsets: Integers, rng: np.random.Generator) -> Integers:
    """A path of inner states for each sequence, end to end, that honours the chain's ending."""
    if chain.varying is None and chain.start_of is None and (chain.ending is None or len(offsets) == 2):
        return np.concatenate([np.empty(0, np.int64), *(prior_path(chain, n, rng) for n in np.diff(offsets).tolist())])
    return _given_nothing(chain, offsets, rng)


def _given_nothing(chain: Chain, offsets: Integers, rng: np.random.Generator) -> Integers:
    unseen = Table(np.zeros((1, chain.shown)), np.zeros(offsets[-1], np.uint8))
    try:
        return posterior_paths(Problem(chain, [unseen], Sequences(None, offsets)), 1, rng)[0]
    except ImpossibleSequenceError as error:
        raise MarkovaError(
            f"No path of {error.step + 1} steps can end as this model requires. Try another length."
        ) from None


def prior_path(chain: Chain, length: int | None, rng: np.random.Generator) -> Integers:
    """A path of this length that honours the chain's ending. With no length, the ending is its chance to stop."""
    if length == 0:
        return np.empty(0, np.int64)
    if length is not None and chain.ending is not None:
        return _given_nothing(chain, np.array([0, length]), rng)
    if length is None:
        assert chain.ending is not None
        reached = chain.matrix.reachable(chain.log_start > -np.inf)
        if (reached & ~chain.matrix.reachable(chain.ending > 0, backwards=True)).any():
            raise MarkovaError("The chain can reach states from which it never stops. Give sample() a length.")
    moves = chain.moves(Scaled, 1, back=True, form=SPARSE)
    parts, drawn = [draw_columns(np.exp(chain.log_start)[None], np.zeros(1, np.int64), rng)], 1
    while drawn != length:
        if drawn > MOST_DRAWN_STEPS and length is None:
            raise MarkovaError(f"The chain had not stopped after {MOST_DRAWN_STEPS:,} steps. Give sample() a length.")
        count = min(_CHUNK, 16 * drawn if length is None else length - drawn)
        uniforms, part = rng.random(count), np.full(count + 1, parts[-1][-1])
        serial.draw_forward(address(moves), address(chain.ending), address(uniforms), count, address(part))
        if length is None and part.min() < 0:
            return np.concatenate([*parts, part[1 : part.argmin()]])
        parts.append(part[1:])
        drawn += count
    return np.concatenate(parts)
