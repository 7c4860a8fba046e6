"""Lay a transition matrix out for the kernels' products."""

from typing import Any

import numpy as np

from markova.arrays import Floats, Integers
from markova.kernels import bands, pruning, unrolling
from markova.kernels.compiling import LANES, PERMUTE
from markova.kernels.launch import aligned, round_up
from markova.kernels.memory import BLOCK, ROW
from markova.kernels.products import OWN_PANEL, PANEL, block_move, picked_move, product_kernel
from markova.kernels.records import DENSE, SPARSE, stage_kernel
from markova.kernels.rings import Best, Scaled, Weight, Wide, in_arithmetic
from markova.transitions.matrix import Matrix

_LEAST_IN_A_BLOCK = 1e-150  # so that what underflows in its class is still far below what does not
_WIDE_CELLS_FOR_A_MOVE, _LEAST_WIDE_MOVES = 4, 16


def cells_for_a_move(width: int) -> int:
    """A listed move costs as much as this many cells of a panel."""
    return 3 if width > 1 else 16


def _across(width: int) -> int:
    return PANEL * (1 if width > 1 else BLOCK)


def _whole_panels(tables: Floats, across: int) -> Floats:
    """Of a square table, or of each of several."""
    *several, states = tables.shape[:-1]
    count = -(-states // across)
    panels = aligned(tables.size // states * count * across).reshape(*several, count, states, across)
    whole, rest = divmod(states, across)
    if whole:
        panels[..., :whole, :, :] = tables[..., : states - rest].reshape(*several, states, whole, -1).swapaxes(-3, -2)
    if rest:
        panels[..., whole, :, :rest] = tables[..., -rest:]
    return panels


def _spans(matrix: Matrix, layout: tuple[int, bool]) -> tuple[Integers, Integers, int]:
    """The `spans` of `Moves`, each move's cell in the panels that they describe, and the number of cells."""
    across, back = layout
    read, written = (matrix.target, matrix.source) if back else (matrix.source, matrix.target)
    panel, count = written // across, -(-matrix.size // across)
    first, last = np.full(count, matrix.size - 1), np.zeros(count, np.int64)
    np.minimum.at(first, panel, read)
    np.maximum.at(last, panel, read)
    stop = np.maximum(last, first) + 1
    ends = np.cumsum(stop - first)
    origin = ends - stop  # the row of all the panels at which this one's state 0 would be
    cells = (origin[panel] + read) * across + written % across
    return np.column_stack([first, stop, origin]), cells, int(ends[-1]) * across


def _narrow_panels(matrix: Matrix, kind: type[Weight], width: int, back: bool) -> dict[str, Any]:
    """Panels without the rows of zeros at their ends, if that beats both the whole matrix and a list of moves."""
    moves = len(matrix.values)
    if (width > 1 or moves < _LEAST_WIDE_MOVES) if kind is Wide else 2 * moves > matrix.size**2:
        return {}
    across, states = _across(width), matrix.size
    spans, cells, size = matrix.remembered((across, back), _spans)
    if kind is Wide:  # which has no other way to use the whole matrix
        most = _WIDE_CELLS_FOR_A_MOVE * len(cells) * max(across / round_up(states, BLOCK), 1)
    else:
        most = min(cells_for_a_move(width) * len(cells), 0.6 * states * round_up(states, across))
    if size > most:
        return {}
    panels = aligned(size * kind.planes).reshape(-1, kind.planes, min(across, BLOCK))
    vectors, places = np.divmod(cells, panels.shape[2])
    panels[:] = np.array(kind.ZERO)[:, None]
    panels[vectors, :, places] = in_arithmetic(matrix.values, kind, matrix.exact_logs).reshape(len(cells), -1)
    return {"panels": panels, "spans": spans}


def unrolled_cells(matrix: Matrix, kind: type[Weight], varies: bool) -> Floats | int:
    """The `cells` of a `Moves`."""
    if kind is Wide or matrix.size > unrolling.MOST_STATES or matrix.exact_logs is not None:
        return 0
    return int(len(matrix.values) == matrix.size**2) if varies else in_arithmetic(matrix.dense, kind)


def _blocks(matrix: Matrix, width: int, back: bool) -> dict[str, Any]:
    """For wide weights, if the moves are those of a few large, full blocks that share no row or column."""
    states, values = matrix.size, matrix.values
    if len(values) < max(9 * states, states**2 / 8) or values.min() < _LEAST_IN_A_BLOCK:
        return {}
    table = matrix.dense.T if back else matrix.dense
    allowed = table > 0
    firsts = allowed.argmax(axis=0)  # for each state written, the first that it is written from
    classes = np.concatenate([firsts[allowed.argmax(axis=1)], firsts])
    if not np.array_equal(allowed, classes[:states, None] == firsts):
        return {}
    product = product_kernel(block_move, Wide, width).address
    return {"blocks": _whole_panels(table, _across(width)), "classes": classes, "product": product}


def _for_a_trace(table: Floats) -> Floats:
    return np.append(table, np.zeros(BLOCK))  # it is read in whole squares


def _tables_to_trace(table: Floats) -> dict[str, Any]:
    """A trace reads one row at a time, and makes no product."""
    buffers, states = {"table": _for_a_trace(table)}, len(table)
    if PERMUTE and states <= LANES:
        rows = np.zeros((states, LANES))
        rows[:, :states] = table.T
        buffers["rows"] = rows.view(np.uint32).reshape(states, LANES, 2).mT.copy()
    return buffers


def _in_full(matrix: Matrix, kind: type[Weight], width: int, back: bool) -> dict[str, Any]:
    table, states = in_arithmetic(matrix.dense, kind), matrix.size
    table = table.T if back else table
    if kind is Best and back:
        return _tables_to_trace(table)
    buffers = _narrow_panels(matrix, kind, width, back) or {"panels": _whole_panels(table, _across(width))}
    if kind is Best and states >= pruning.LEAST_STATES and "spans" not in buffers:
        buffers["lone_panels"] = _whole_panels(table, _across(1)) if width > 1 else buffers["panels"]
        buffers |= {"bounds": pruning.bounds(table), "shortcut": stage_kernel(pruning.pruned_move).address}
    return buffers


def picked(tables: Floats, keys: Floats | None, kind: Any, width: int, back: bool) -> dict[str, Any]:
    """The buffers of a `Moves` for several matrices, which are in that arithmetic already."""
    if keys is not None and back:
        return {"table": _for_a_trace(tables.mT), "keys": _for_a_trace(keys.mT)}
    panels = _whole_panels(tables.mT if back else tables, OWN_PANEL * BLOCK if width > 1 else _across(width))
    return {"values": panels, "product": product_kernel(picked_move, kind, width).address}


def _band(matrix: Matrix, back: bool) -> tuple[Integers, Integers] | None:
    """The `shifts` of `Moves` and each move's diagonal, if the moves are a few diagonals that are mostly full."""
    shifts, diagonal = np.unique((matrix.target - matrix.source) * (-1 if back else 1), return_inverse=True)
    if not len(shifts) or np.abs(shifts).max() > bands.REACH or len(shifts) * matrix.size > 2 * len(diagonal):
        return None
    return np.append(len(shifts), shifts), diagonal


def _diagonals(matrix: Matrix, kind: type[Weight], back: bool) -> dict[str, Any]:
    states = matrix.size
    if kind is Scaled or not (unrolling.MOST_STATES if kind is Best else 3) < states <= bands.MOST_STATES:
        return {}
    if len(matrix.values) > (2 * bands.REACH + 1) * states or not (band := matrix.remembered(back, _band)):
        return {}
    (shifts, diagonal), written = band, matrix.source if back else matrix.target
    tile = aligned(shifts[0] * kind.planes * ROW).reshape(-1, kind.planes, ROW)
    tile[..., : round_up(states, BLOCK)] = np.array(kind.ZERO)[:, None]
    tile[diagonal, :, written] = in_arithmetic(matrix.values, kind, matrix.exact_logs).reshape(len(written), -1)
    return {"along": stage_kernel(bands.run_along, kind, 1).address, "diagonals": tile, "shifts": shifts}


def arranged(matrix: Matrix, kind: type[Weight], width: int, back: bool, form: int) -> dict[str, Any]:
    """The buffers of a `Moves`, by name."""
    if form == DENSE:
        buffers = _in_full(matrix, kind, width, back)
    else:
        buffers = dict(zip(("first", "other", "edge"), matrix.by_state(leaving=back), strict=True))
    if form == SPARSE:
        buffers["values"] = in_arithmetic(matrix.values, kind, matrix.exact_logs)
        buffers |= (kind is Wide and _blocks(matrix, width, back)) or _narrow_panels(matrix, kind, width, back)
    if width == 1 and form in (DENSE, SPARSE) and not (kind is Best and back) and "shortcut" not in buffers:
        buffers |= _diagonals(matrix, kind, back)
    return buffers
