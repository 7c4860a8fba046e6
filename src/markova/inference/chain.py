"""The hidden chain, in the forms that the kernels read."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from markova.arrays import FAINT, Array, Floats, Integers, least, log
from markova.inference.arranging import arranged, cells_for_a_move, unrolled_cells
from markova.kernels import counts, mixing, tiles
from markova.kernels.compiling import LANES
from markova.kernels.records import (
    DENSE,
    DENSITY_TILE,
    MOVES_TILE,
    SMOOTHED_TILE,
    SPARSE,
    VARYING,
    WORK_TILE,
    Moves,
    Step,
    address,
    stage_kernel,
)
from markova.kernels.rings import Scaled, Weight, Wide
from markova.kernels.terms import Table, exponential_step, resized
from markova.transitions.matrix import Matrix, faintly
from markova.transitions.reach import reach_of

#: The most probabilities of varying moves that are held at once.
HELD_MOVES = 2**18


class Made(NamedTuple):
    """The weights of the moves at some points, as (points, moves). `digest` sums up counts of that shape."""

    logs: Floats
    plain: Floats
    digest: Callable[[Floats], Any]


@dataclass(frozen=True, slots=True)
class Varying:
    """The moves out of row t are those of point `codes[t]`. They are in `table`, or made as they are needed.

    If the chain has more moves than a point does, they repeat.
    """

    codes: Array
    make: Callable[[Any], Made]
    table: Table | None = None
    digest: Callable[[Floats], Any] = np.copy

    @classmethod
    def of(cls, codes: Array, made: Made, kind: type[Table] = Table, *, once: bool = False) -> Varying:
        logs, plain = np.ascontiguousarray(made.logs), np.ascontiguousarray(made.plain)
        table = kind(logs, codes, faintly(logs, plain), once=once)
        return cls(codes, lambda points: Made(logs[points], plain[points], np.copy), table, made.digest)

    @classmethod
    def made_by(cls, codes: Array, make: Callable[[Any], Made], size: int, *, once: bool) -> Varying:
        return cls.of(codes, make(slice(None)), once=once) if size <= HELD_MOVES else cls(codes, make)


class Chain:
    """`log_start` is the state at a sequence's first step, and `ending` weighs the state at its last.

    With `varying`, the matrix only lists the moves. With `start_of`, each sequence has that row of `log_start`.
    State n is shown to the user as n % `shown`. With several models, `owners` has each sequence's.
    """

    stride = 1  # rows of the data in a step
    can_reverse = True
    #: A lead starts from even weights on these states, a multiple of so many steps into its sequence.
    guessed: Any = True
    period = 1
    emits_as: Integers | None = None  # see `density_steps`

    def __init__(
        self,
        matrix: Matrix,
        log_start: Floats,
        ending: Floats | None = None,
        varying: Varying | None = None,
        start_of: Integers | None = None,
        shown: int | None = None,
        owners: Integers | None = None,
    ) -> None:
        self.matrix = matrix
        self.log_start = log_start
        self.ending = ending
        self.varying = varying
        self.start_of = start_of
        self.owners = owners
        self.states = matrix.size
        self.shown = shown or matrix.size
        moves = len(matrix.values)
        #: Whether, at each step, every state that it could be in moves to every one that it could be in next.
        self.moves_freely = moves == self.states**2
        #: Whether its moves are too many to hold for all rows at once.
        self.in_waves = varying is not None and varying.table is None
        #: Roughly the nanoseconds that one lane takes for one step.
        self.step_cost = 1 + 0.25 * self.states + min(self.states**2, 3 * moves) / 50
        self._made: dict[tuple[Any, ...], Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_made": {}}  # it holds addresses

    def ending_with(self, ending: Floats | None) -> Chain:
        """The same chain with another ending. With None, sequences go on."""
        if ending is self.ending:
            return self
        other = Chain(self.matrix, self.log_start, ending, self.varying, self.start_of, self.shown, self.owners)
        other._made = self._made
        return other

    @property
    def counts_by_row(self) -> bool:
        """Whether each row's uses of the moves are written out, in place of being added up."""
        return self.varying is not None and self.varying.table is not None and self.varying.table.once

    def over(self, rows: Integers, codes: Integers) -> Chain:
        """The chain with a table for just these rows. `codes` is scratch, with an entry for every row."""
        assert self.varying is not None
        codes[rows] = np.arange(len(rows))
        varying = Varying.of(codes, self.varying.make(self.varying.codes[rows]), once=True)
        return Chain(self.matrix, self.log_start, self.ending, varying, self.start_of, self.shown, self.owners)

    def start_logs(self, sequences: Any) -> Floats:
        """Of these sequences, or one for all."""
        return self.log_start if self.start_of is None else self.log_start[self.start_of[sequences]]

    def stretch(self) -> int:
        """How many rows to ask about at once."""
        return max(1, HELD_MOVES // (self.states if self.varying is None else len(self.matrix.source)))

    def move_logs(self, rows: Any) -> Floats:
        """The moves out of these rows, as (rows, moves), or (1, moves) if all are alike."""
        if self.varying is None:
            return self.matrix.logs[None]
        logs = self.varying.make(self.varying.codes[rows]).logs
        return (
            logs
            if logs.shape[1] == len(self.matrix.source)
            else np.tile(logs, len(self.matrix.source) // logs.shape[1])
        )

    def signed_moves(self, rows: Any) -> tuple[Floats, int]:
        """Those as probabilities, or as logs if too small for a float; and the bytes from one row's to the next."""
        logs = self.move_logs(rows)
        values = np.where(
            (logs < -690) & (logs > -np.inf), logs, self.matrix.values if self.varying is None else np.exp(logs)
        )
        return np.ascontiguousarray(values), 0 if self.varying is None else 8 * values.shape[1]

    def log_of(self, rows: Integers, source: Array, target: Array) -> Floats:
        """The moves from `source` to `target`, whose last axis runs along the rows that they leave."""
        if self.varying is None:
            return self.matrix.log_of(source, target)
        edges = self.matrix.edges(source, target)
        return np.where(edges < 0, -np.inf, self.move_logs(rows)[np.arange(len(rows)), edges])

    @cached_property
    def successors(self) -> Integers:
        """For each inner state and next shown state, the next inner state, where only one can be."""
        table = np.tile(np.arange(self.shown), (self.states, 1))
        table[self.matrix.source, self.matrix.target % self.shown] = self.matrix.target
        return table

    def form(self, kind: type[Weight], width: int) -> int:
        if self.varying is not None:
            return VARYING
        dense = kind is not Wide and len(self.matrix.values) * cells_for_a_move(width) >= self.states**2
        return DENSE if dense and self.matrix.exact_logs is None else SPARSE

    @property
    def is_full(self) -> bool:
        """Whether it has one matrix, which allows every move."""
        return self.varying is None and len(self.matrix.values) == self.states**2

    @cached_property
    def is_onward(self) -> bool:
        """Whether it never moves to an earlier state."""
        return bool((self.matrix.target >= self.matrix.source).all())

    @cached_property
    def is_split(self) -> bool:
        """Whether its shape alone is known to keep it from forgetting."""
        has_zeros = len(self.matrix.values) < self.states**2
        return self.is_onward or bool(has_zeros and (reach := reach_of(self.matrix)) and reach.is_split)

    @cached_property
    def is_in_classes(self) -> bool:
        """Whether it is split into classes or phases that never mix."""
        return bool(self.is_split and (reach := reach_of(self.matrix)) and reach.classes)

    @cached_property
    def keeps_totals(self) -> bool:
        """Whether it has one matrix, whose rows add up to 1."""
        matrix = self.matrix
        return self.form(Scaled, 1) < VARYING and bool(np.abs(matrix.row_sums(matrix.values) - 1).max() < 1e-14)

    @cached_property
    def mixing_steps(self) -> float:
        """For a small dense chain: about when it has forgotten its start to 1e-13, with no help from the data."""
        if self.varying or not self.moves_freely or self.states > 32:
            return np.inf
        table, room = np.ascontiguousarray(self.matrix.dense), np.empty(2 * self.states**2)
        starts = None if self.guessed is True else self.guessed
        mixing.measure_mixing(address(table), self.states, address(starts), address(room))
        left = 1 - room.item(0)
        return 2**mixing.SQUARINGS * -30 / math.log(max(left, 1e-15)) if left < 0.5 else np.inf

    def starts(self, best: bool) -> Floats:
        """Each start as (mantissas, exponents), or for `Best` as logs; then an even guess for the leads."""
        if (best,) not in self._made:
            table = np.zeros((self.log_start.size // self.states + 1, 2, self.states))
            logs, sunk = self.log_start, not best and least(self.log_start) < -600
            if sunk:
                table[:-1, 1] = np.where((logs > -np.inf) & (logs < -600), np.rint(logs / np.log(2)), 0.0)
                logs = logs - table[:-1, 1] * np.log(2)
            table[:-1, 0], table[-1, 0] = (logs, -math.log(self.states)) if best else (np.exp(logs), 1 / self.states)
            if self.guessed is not True:
                table[-1, 0] *= self.guessed
            self._made.setdefault((best,), table)
        return self._made[best,]

    def ends(self, best: bool) -> Floats:
        """The weights of a sequence's last state, in the form of a start."""
        ending = np.ones(self.states) if self.ending is None else self.ending
        return np.array([log(ending), np.zeros(self.states)] if best else np.frexp(ending))

    def moves(self, kind: type[Weight], width: int, *, back: bool = False, form: int | None = None) -> Moves:
        """The matrix, arranged to carry weights forwards or back."""
        key = (kind, width, back, self.form(kind, width) if form is None else form)
        if key not in self._made:
            self._made.setdefault(key, self._arrange(*key))  # if two threads race, both use the first to finish
        return self._made[key][0]

    def _entries(self) -> Any:
        """The probabilities that a move may have, or the least of them."""
        if self.varying is None:
            return self.matrix.values
        return self._table.linear if self.varying.table else np.array([0, FAINT])

    def _buffers(self, kind: type[Weight], width: int, back: bool, form: int) -> dict[str, Any]:
        cells = unrolled_cells(self.matrix, kind, self.varying is not None)
        return arranged(self.matrix, kind, width, back, form) | {"cells": cells}

    def _arrange(self, kind: type[Weight], width: int, back: bool, form: int) -> tuple[Moves, object]:
        buffers = self._buffers(kind, width, back, form)
        return Moves(form=form, **self._bounds, **{k: address(v) for k, v in buffers.items()}), buffers

    @cached_property
    def _bounds(self) -> dict[str, Any]:
        values = self._entries()
        floor = least(values) if self.moves_freely else 0.0
        return {"floor": floor, "least": floor or float(values.min(where=values > 0, initial=1.0))}

    @property
    def _table(self) -> Table:
        assert self.varying is not None
        assert self.varying.table is not None
        return self.varying.table

    def counting_steps(self, kind: type[Weight], width: int) -> list[Step]:
        """The stages that count moves, after smoothing. Only the last adds anything up."""
        form, edges = self.form(kind, width), len(self.matrix.values)
        if form == DENSE:
            kernel, side = counts.dense_counter(self.states)
            return [Step(kernel, DENSITY_TILE, self.states, size=side, sums=side**2)]
        if form == SPARSE:
            return [self._edge_step(kind, width)]
        return [
            self._edge_step(kind, width),
            *resized(WORK_TILE, edges, self._table.height),
            self._table.tally(WORK_TILE),
        ]

    def _edge_step(self, kind: type[Weight], width: int) -> Step:
        kernel, edges = stage_kernel(counts.count_edges, kind, LANES), len(self.matrix.values)
        sums, work = (edges + 1, 0) if self.form(kind, width) == SPARSE else (0, edges)
        return Step(kernel, DENSITY_TILE, self.states, self.moves(kind, width), sums=sums, work=work)

    def reading_steps(self) -> list[Step]:
        """Any stages that come before all others on the way out."""
        return []

    def path_step(self, path: Integers) -> Step:
        """The stage that writes the traced states."""
        return Step(stage_kernel(tiles.write_path), SMOOTHED_TILE, 1, values=path)

    def row_of(self, step: int) -> int:
        """The row of the data at this step of a pass."""
        return step

    def counted(self, kind: type[Weight], width: int, sums: Floats) -> Any:
        """From those sums: the uses of each move or, if they vary, their digest."""
        matrix = self.matrix
        if self.form(kind, width) == DENSE:
            return sums.reshape(-1, counts.dense_counter(self.states)[1])[matrix.source, matrix.target] * matrix.values
        return sums[:-1] if self.varying is None else self.varying.digest(self._table.totals(sums))

    def varying_steps(self, kind: type[Weight]) -> list[Step]:
        """The stages that fill the moves tile, if there is one."""
        if self.varying is None:
            return []
        steps = [self._table.linear_rows(MOVES_TILE) if kind is Scaled else self._table.logs(MOVES_TILE)]
        steps += resized(MOVES_TILE, self._table.height, len(self.matrix.values))
        if kind is Wide:
            steps.append(exponential_step(Wide, MOVES_TILE, len(self.matrix.values)))
        return steps
