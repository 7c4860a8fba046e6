"""Stages that fill, convert and empty tiles. They see columns, and do not care which lane or step each one is."""

import math

from markova.kernels.compiling import LANES, helper
from markova.kernels.exponents import LEAST_LOG
from markova.kernels.memory import (
    BLOCK,
    HALF,
    ROW,
    Scalars,
    View,
    add_square,
    address_of,
    floats,
    gather_square,
    gather_strip,
    integers,
    octets,
    real_tile,
    scatter_square,
    tile_at,
    width_of,
)
from markova.kernels.records import REFUSED, Desk, Stage
from markova.kernels.rings import (
    Scaled,
    Weight,
    Wide,
    from_log,
    from_moderate_log,
    is_wide,
    logarithm,
    one,
    plain,
    reciprocal,
    zero,
)
from markova.kernels.runs import pick_rows, read_rows, write_runs
from markova.kernels.simd import Real, anywhere, filled, maximum, minimum, where

# How `Stage.values` gives each row of the data its row of a table. The last two take the codes that `strides` left.
OWN_ROW, BYTE_CODES, CODES, GAP_CODES, KEPT_CODES = range(5)


@helper
def _pick(stage: Stage, desk: Desk, own: bool) -> Scalars:
    """Find each column's row of the table. Idle columns take row `stage.size`."""
    picks, idle, option = integers(desk.picks), stage.size, stage.option
    if option >= GAP_CODES:
        left = integers(desk.filtered + desk.beside + 8 * ROW * (option - GAP_CODES))
        if not own:
            return left
        pick_rows(desk, own)
        for column in range(desk.columns):
            code = left[column]
            picks[column] = idle if picks[column] < 0 else code
    elif option == BYTE_CODES:
        read_rows(desk, picks, 1, octets(stage.values), own, idle)
    elif option == CODES:
        read_rows(desk, picks, 1, integers(stage.values), own, idle)
    else:
        pick_rows(desk, own)
        for column in range(desk.columns):
            picks[column] = idle if picks[column] < 0 else picks[column]
    return picks


@helper
def _vet(stage: Stage, desk: Desk) -> None:
    picks, last, signs = integers(desk.picks), stage.limit - 1, 0
    for column in range(desk.columns):
        signs |= picks[column] | (last - picks[column])
    if signs < 0:
        integers(desk.alarms)[REFUSED] = 1
        for column in range(desk.columns):
            picks[column] = 0


def look_up(stage: Stage, desk: Desk, tile: View[Real]) -> None:
    """Copy a row of the table `stage.parameters` into each column."""
    height, table, picks = stage.height, stage.parameters, _pick(stage, desk, False)
    if stage.limit:
        _vet(stage, desk)
    for k in range(0, height - HALF, BLOCK):
        for column in range(0, desk.columns, BLOCK):
            gather_square(tile, (k, min(k + HALF, height - HALF)), column, table, picks, height)
    rest = height % BLOCK
    for column in range(0, desk.columns if 0 < rest <= HALF else 0, BLOCK):
        gather_strip(tile, height - rest, height, column, table, picks)


def look_up_shift(stage: Stage, desk: Desk, _: View[Real]) -> None:
    """After `look_up`, fetch the log of what was divided out of each row that it copied."""
    shift, shifts, picks = floats(desk.shift), floats(stage.parameters), integers(desk.picks)
    for column in range(desk.columns):
        shift[column] = shifts[picks[column]]


def tally(stage: Stage, desk: Desk, tile: View[Real]) -> None:
    """Add each column to its row of a table of totals, whose rows are padded to whole blocks."""
    height, table, picks = stage.height, desk.totals + stage.totals, _pick(stage, desk, True)
    stride = (height + BLOCK - 1) // BLOCK * BLOCK
    for column in range(0, desk.columns, BLOCK):
        for k in range(0, height, BLOCK):
            add_square(tile, k, height, column, table, picks, stride)


def write_rows(stage: Stage, desk: Desk, tile: View[Real]) -> None:
    """Copy each column to its row of the table `stage.parameters`. Idle columns must pick -1."""
    height, table = stage.height, stage.parameters
    if stage.option == OWN_ROW and desk.width > 1:
        return write_runs(desk, address_of(tile), height, floats(table))
    _pick(stage, desk, True)
    for column in range(0, desk.columns, BLOCK):
        for k in range(0, height, BLOCK):
            scatter_square(tile, k, height, column, table, integers(desk.picks))


def write_path(stage: Stage, desk: Desk, _: View[Real]) -> None:
    """Copy the traced states to the integer array `stage.values`."""
    path, states, rows = integers(stage.values), floats(desk.smoothed), integers(desk.picks)
    if desk.width > 1:
        return write_runs(desk, desk.smoothed, 1, path)
    pick_rows(desk, True)
    for column in range(desk.columns):
        if rows[column] >= 0:
            path[rows[column]] = int(states[column])


def add_term(stage: Stage, desk: Desk, tile: View[Real]) -> None:
    """Add one more term of the log density, which was made in the smoothed tile."""
    term = real_tile(desk.smoothed)
    for k in range(stage.height):
        for column in range(desk.columns // LANES):
            tile[k, column] += term[k, column]


def repeat_rows(stage: Stage, desk: Desk, tile: View[Real]) -> None:
    """Fill the tile with repeats of its first `stage.size` rows: in turn, or as `stage.parameters` lists them."""
    for k in range(stage.size, stage.height):
        source = integers(stage.parameters)[k] if stage.parameters else k - stage.size
        for column in range(desk.columns // LANES):
            tile[k, column] = tile[source, column]


def fold_rows(stage: Stage, desk: Desk, tile: View[Real]) -> None:
    """The opposite: add every row k into row k % `stage.size`."""
    for k in range(stage.height - 1, stage.size - 1, -1):
        for column in range(desk.columns // LANES):
            tile[k - stage.size, column] += tile[k, column]


def exponentiate[W: (Scaled, Wide)](stage: Stage, desk: Desk, tile: View[W]) -> None:
    """Turn logs into weights, in place. With the option set, each column's greatest goes to the shift first."""
    like, height, option = tile[0], stage.height, stage.option
    logs, shift = tile_at(address_of(tile), filled(like, 0.0)), tile_at(desk.shift, filled(like, 0.0))
    for column in range((desk.columns - 1) // width_of(like) + 1):
        top = bottom = logs[0, column]
        for k in range(1, height):
            top, bottom = maximum(logs[k, column], top), minimum(logs[k, column], bottom)
        if option:
            shift[0, column] = top = where(top > -math.inf, top, 0.0)
        else:
            top = filled(like, 0.0)
        if anywhere(~(bottom - top > LEAST_LOG)):
            for k in range(height - 1, -1, -1):  # a wide row covers two rows of logs, so the last goes first
                tile[k, column] = from_log(like, logs[k, column] - top)
        elif height == 2 and option:  # one of them is 1
            lesser, first = from_moderate_log(like, bottom - top), logs[0, column] < top
            tile[0, column], tile[1, column] = where(first, lesser, one(like)), where(first, one(like), lesser)
        else:
            for k in range(height - 1, -1, -1):
                tile[k, column] = from_moderate_log(like, logs[k, column] - top)


def publish(stage: Stage, desk: Desk, tile: View[Weight]) -> None:
    """Write filtered weights as probabilities in the smoothed tile.

    With the option set, one too small for a float is written as its log, which a reader knows by its sign.
    """
    like, shown = tile[0], real_tile(desk.smoothed)
    for column in range(desk.columns // LANES):
        total = zero(like)
        for k in range(stage.height):
            total += tile[k, column]
        scale = reciprocal(total)
        for k in range(stage.height):
            weight = tile[k, column] * scale
            shown[k, column] = probability = minimum(plain(weight), 1.0) + 0.0  # adding 0 clears a -0.0
            if is_wide(like) and stage.option:
                shown[k, column] = where(probability > 1e-300, probability, logarithm(weight))
