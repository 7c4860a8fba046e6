"""A term of the log density, as the stages that make it and the stage that adds up its statistics."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from markova.arrays import Array, Floats, Integers
from markova.kernels import owners, tiles
from markova.kernels.compiling import LANES
from markova.kernels.exponents import LEAST_LOG
from markova.kernels.launch import aligned, over_rows, round_up
from markova.kernels.memory import BLOCK
from markova.kernels.records import DENSITY_TILE, SMOOTHED_TILE, Step, address, stage_kernel
from markova.kernels.rings import Best, Scaled, Weight, Wide, in_arithmetic


class Term:
    """Something that can fill a tile of log densities."""

    learnt = True  # whether it has statistics

    @property
    def height(self) -> int:
        """Its states. A chain with more repeats them."""
        raise NotImplementedError

    def logs(self, tile: int) -> Step:
        raise NotImplementedError

    def probabilities(self, kind: type[Weight]) -> list[Step] | None:
        """Stages that fill the density tile with no exponentials, if there are any."""
        return None

    def tally(self) -> Step:
        """The stage that adds up statistics from the smoothed tile."""
        raise NotImplementedError

    def totals(self, sums: Floats) -> Floats:
        """That stage's sums, in their own shape."""
        raise NotImplementedError

    def repeated(self, times: int) -> Term:
        """The term for so many repeats of the data, end to end."""
        raise NotImplementedError

    def apart(self, copies: int, row_owners: Callable[[], Array]) -> Term:
        """Of a term with several models' states in turn: the one in which each row has only its own model's."""
        raise NotImplementedError


@dataclass(slots=True)
class Table(Term):
    """Log densities that are worked out beforehand.

    Row t of the data takes row `codes[t]` of `table`, or with no codes row t. `linear` is the table's exponential,
    where the caller has it exactly. The statistics are the smoothed probabilities, summed for each row of the table.
    """

    table: Floats
    codes: Array | None = None
    linear: Floats | None = None
    learnt: bool = True
    once: bool = False  # whether no row of the table but the last is taken twice, so that nothing need be summed
    copies: int = 1  # see `apart`
    limit: int = 0  # if the codes have not been checked: they must be below this
    _written: Floats | None = None

    @property
    def height(self) -> int:
        return self.table.shape[1]

    def _step(self, function: Callable[..., None], tile: int, table: Floats | None, idle: int, sums: int = 0) -> Step:
        codes = self.codes
        option = tiles.OWN_ROW if codes is None else tiles.BYTE_CODES if codes.itemsize == 1 else tiles.CODES
        return Step(
            stage_kernel(function), tile, self.table.shape[1], table, codes, idle, option, sums, limit=self.limit
        )

    def logs(self, tile: int) -> Step:
        return self._step(tiles.look_up, tile, self.table, 0)

    def linear_rows(self, tile: int) -> Step:
        return self._step(tiles.look_up, tile, self.linear, 0)

    def probabilities(self, kind: type[Weight]) -> list[Step] | None:
        if self.linear is not None and kind is Scaled:
            return [self.linear_rows(DENSITY_TILE)]
        if self.codes is None or (16 * len(self.table) > len(self.codes) and not self.limit):  # a stand-in is short
            return None
        if kind is Wide:
            if self.linear is None:
                return None
            planes = in_arithmetic(self.linear, Wide).reshape(len(self.table), -1)  # two rows of the tile a state
            return [Table(planes, self.codes, limit=self.limit).logs(DENSITY_TILE)]
        shifts = self.table.max(axis=1)
        shifts[shifts == -np.inf] = 0.0
        logs = self.table - shifts[:, None]
        with np.errstate(under="ignore"):  # as in Scaled.from_log
            linear = np.where(logs > LEAST_LOG, np.exp(logs), np.where(logs > -np.inf, -0.0, 0.0))
        fetch_shifts = Step(stage_kernel(tiles.look_up_shift), DENSITY_TILE, 0, shifts)
        return [self._step(tiles.look_up, DENSITY_TILE, linear, 0), fetch_shifts]

    def tally(self, tile: int = SMOOTHED_TILE) -> Step:
        rows, states = self.table.shape
        if self.once:
            self._written = np.zeros((rows, states)) if self._written is None else self._written
            return write_step(tile, self._written, codes=self.codes)
        return self._step(tiles.tally, tile, None, rows, (rows + 1) * round_up(states, BLOCK))

    def totals(self, sums: Floats) -> Floats:
        rows, states = self.table.shape
        # The last row of the sums took the idle columns.
        found = sums.reshape(rows + 1, -1)[:rows, :states] if self._written is None else self._written
        return found.reshape(rows // self.copies, -1)

    def repeated(self, times: int) -> Term:
        own = np.arange(len(self.table) - 1) if self.codes is None else self.codes
        return replace(self, codes=np.tile(own, times))

    def apart(self, copies: int, row_owners: Callable[[], Array]) -> Term:
        assert self.codes is not None
        shape, codes = (-1, self.height // copies), np.multiply(self.codes, copies, dtype=np.int64) + row_owners()
        linear = None if self.linear is None else self.linear.reshape(shape)
        return replace(self, table=self.table.reshape(shape), codes=codes, linear=linear, copies=copies)


@dataclass(slots=True)
class StridedTable(Table):
    """A table that is read by the codes that `strides` leaves: those of the rows that are kept, or of their gaps."""

    option: int = tiles.KEPT_CODES

    def _step(self, function: Callable[..., None], tile: int, table: Floats | None, idle: int, sums: int = 0) -> Step:
        return Step(stage_kernel(function), tile, self.height, table, None, idle, self.option, sums)


class OwnRows(Table):
    """A table with a row for each model, which all of that model's sequences take."""

    def _step(self, function: Callable[..., None], tile: int, table: Floats | None, idle: int, sums: int = 0) -> Step:
        kernel = stage_kernel(owners.tally_own if sums else owners.fill_own)
        return Step(
            kernel,
            tile,
            self.height,
            table,
            sums=sums and self.table.size,
            stride=self.height,
            option=table is self.linear,
        )

    def totals(self, sums: Floats) -> Floats:
        return sums.reshape(self.table.shape)


def resized(tile: int, height: int, wanted: int) -> list[Step]:
    """Stages that repeat a tile's rows, or add them up, until there are `wanted`. Row k stands for row k % K."""
    if height == wanted:
        return []
    kernel = stage_kernel(tiles.repeat_rows if height < wanted else tiles.fold_rows)
    return [Step(kernel, tile, max(height, wanted), size=min(height, wanted))]


def log_steps(terms: Sequence[Term], states: int) -> list[Step]:
    """Stages that leave the sum of `terms` in the density tile."""
    steps = [terms[0].logs(DENSITY_TILE), *resized(DENSITY_TILE, terms[0].height, states)]
    for term in terms[1:]:
        steps += [term.logs(SMOOTHED_TILE), *resized(SMOOTHED_TILE, term.height, states)]
        steps.append(Step(stage_kernel(tiles.add_term), DENSITY_TILE, states))
    return steps


def exponential_step(kind: type[Weight], tile: int, height: int, *, shifted: bool = False) -> Step:
    """The stage that turns a tile's logs into weights. Each is a long chain of steps, so it takes many at once."""
    return Step(stage_kernel(tiles.exponentiate, kind, 2 * LANES), tile, height, option=shifted)


def density_steps(
    terms: Sequence[Term], states: int, kind: type[Weight], emits_as: Integers | None = None
) -> tuple[list[Step], bool]:
    """Stages that fill the density tile in the arithmetic `kind`, and whether they leave a shift too.

    `emits_as` has each state's place in the terms, if they do not just repeat. It begins with theirs, in order.
    """
    height = max(term.height for term in terms)
    repeats = resized(DENSITY_TILE, height * kind.planes, states * kind.planes)
    if emits_as is not None and repeats:
        repeats[0].parameters = (emits_as[:, None] % height * kind.planes + np.arange(kind.planes)).ravel()
    if kind is Best:
        return log_steps(terms, height) + repeats, False
    if len(terms) == 1 and (direct := terms[0].probabilities(kind)):
        return direct + repeats, len(direct) > 1
    return [*log_steps(terms, height), exponential_step(kind, DENSITY_TILE, height, shifted=True), *repeats], True


def result_table(rows: int, states: int) -> Floats:
    """A blank table for `write_step` to fill."""
    return aligned(rows * states, np.empty).reshape(rows, states)


def write_step(tile: int, table: Floats, first_row: int = 0, codes: Array | None = None) -> Step:
    """The stage that copies row t of the data to row `t - first_row` of `table`, or to row `codes[t]`."""
    origin, option = address(table) - first_row * table.shape[1] * 8, tiles.OWN_ROW if codes is None else tiles.CODES
    return Step(stage_kernel(tiles.write_rows), tile, table.shape[1], origin, codes, -1, option, keep=table)


def tabulate(terms: Sequence[Term], states: int, start: int, stop: int) -> Floats:
    """The log density of rows `start` to `stop` under each state."""
    table = result_table(stop - start, states)
    over_rows(states, [*log_steps(terms, states), write_step(DENSITY_TILE, table, start)], start, stop)
    return table


def weigh(term: Term, weights: Floats) -> Floats:
    """The term's statistics, with `weights` in place of smoothed probabilities."""
    rows, states = weights.shape
    fill = Table(np.ascontiguousarray(weights)).logs(SMOOTHED_TILE)
    return term.totals(over_rows(states, [fill, term.tally()], 0, rows)[0])
