"""Stages for a pass that takes several rows of the data at each step; see `inference/striding`.

A step keeps one row. Those between it and the next that is kept are its gap. A sequence's last row is always kept.
These stages are compiled for each stride, which they take from the width of their tile, so that their loops unroll.
"""

import math

from markova.kernels.best_path import TIE
from markova.kernels.compiling import LANES, helper, kernel
from markova.kernels.memory import ROW, Scalars, View, floats, integers, octets, width_of
from markova.kernels.records import CLOSE, FIRST_ROW, OPEN, OWN_SEQUENCE, REFUSED, STATE_BITS, Desk, Stage
from markova.kernels.simd import Real, seldom

# The words at `Stage.values`: where the sequences start, in rows and in steps.
ROW_OFFSETS, STEP_OFFSETS = range(2)


@kernel
def add_up_steps(source_at: int, sequences: int, stride: int) -> None:
    source, total = integers(source_at), 0
    rows, steps = integers(source[ROW_OFFSETS]), integers(source[STEP_OFFSETS])
    for sequence in range(sequences):
        steps[sequence], length = total, rows[sequence + 1] - rows[sequence]
        total += min(int((length + 2 * stride - 1.5) * (1 / stride)), length)  # dividing is slower
    steps[sequences] = total


@kernel
def find_best_ways(ways_at: int, keys_at: int, gaps: int, logs_at: int, symbols: int, states: int) -> None:
    """Fill [gap, from, to] with the log of the best way across, and its key. The empty gap's are given.

    Ties go as they do in `trace`.
    """
    ways, keys, logs, digit, longer = floats(ways_at), floats(keys_at), floats(logs_at), 1.0, 1
    for gap in range(1, gaps):
        shorter, symbol = divmod(gap - 1, symbols)
        if gap == longer:
            digit, longer = digit * 2**STATE_BITS, longer * symbols + 1
        for first in range(states):
            before, own = (shorter * states + first) * states, 8 * (gap * states + first) * states
            best, chosen = floats(ways_at + own), floats(keys_at + own)
            for end in range(states):
                best[end] = -math.inf
            for last in range(states - 1, -1, -1):
                arrival, key = ways[before + last] + logs[symbol * states + last], keys[before + last] + last * digit
                for end in range(states):
                    way, so_far, old = arrival + ways[last * states + end], best[end], chosen[end]
                    best[end], chosen[end] = way if way > so_far else so_far, key if way + TIE >= so_far else old


@helper
def _rows_of(stage: Stage, desk: Desk, lane: int, stride: int) -> tuple[int, int]:
    """The row of the lane's first step in this tile, were its sequence endless; and that sequence's last row."""
    source, lanes = integers(stage.values), floats(desk.lanes)
    sequence, rows = int(lanes[OWN_SEQUENCE * LANES + lane]), integers(source[ROW_OFFSETS])
    step = int(lanes[FIRST_ROW * LANES + lane]) + desk.step - integers(source[STEP_OFFSETS])[sequence]
    return rows[sequence] + step * stride, rows[sequence + 1] - 1


@helper
def _step(codes: Scalars, row: int, rows: int, symbols: int, limit: int) -> tuple[int, int, int]:
    """The codes of the row and of its gap, and a number that is negative if any of theirs is out of range."""
    gap, signs = 0, codes[row] | (limit - codes[row])
    for n in range(1, rows):
        gap, signs = gap * symbols + codes[row + n] + 1, signs | codes[row + n] | (limit - codes[row + n])
    return codes[row], gap, signs


@helper
def _read(stage: Stage, desk: Desk, codes: Scalars, stride: int) -> None:
    gaps, kept = integers(desk.filtered + desk.beside), integers(desk.filtered + desk.beside + 8 * ROW)
    symbols, limit, width, steps, signs = stage.size, stage.limit - 1, desk.width, desk.steps, 0
    steps = desk.columns if width == 1 else steps
    for lane in range(width):
        row, last = _rows_of(stage, desk, lane, stride)
        for t in range(steps):
            if seldom(row + stride > last):
                own, gap, more = _step(codes, min(row, last), last - row, symbols, limit)
            else:
                own, gap, more = _step(codes, row, stride, symbols, limit)
            kept[t * width + lane], gaps[t * width + lane], row, signs = own, gap, row + stride, signs | more
    if signs < 0:
        integers(desk.alarms)[REFUSED] = 1
        for column in range(desk.columns):
            kept[column] = gaps[column] = 0


def read_strides(stage: Stage, desk: Desk, tile: View[Real]) -> None:
    """Put the code of each column's gap beside the filtered tile, and after those the code of its own row.

    The empty gap is 0. Gap g with the code c added at its end is g * `stage.size` + c + 1. The data's codes are at
    `stage.parameters`, and the option is the bytes in each.
    """
    if stage.option == 1:
        _read(stage, desk, octets(stage.parameters), width_of(tile[0]))
    else:
        _read(stage, desk, integers(stage.parameters), width_of(tile[0]))


@helper
def _write(path: Scalars, row: int, rows: int, key: int) -> None:
    for n in range(rows):
        path[row + n] = key >> STATE_BITS * n & 2**STATE_BITS - 1


def write_strided_path(stage: Stage, desk: Desk, tile: View[Real]) -> None:
    """Write the states of each step's row and gap, which `trace` left as the digits of its key."""
    path, keys, lanes = integers(stage.parameters), integers(desk.smoothed + 8 * ROW), floats(desk.lanes)
    stride, width = width_of(tile[0]), desk.width
    for lane in range(width):
        first, last = _rows_of(stage, desk, lane, stride)
        start, stop = int(lanes[OPEN * LANES + lane]) - desk.step, int(lanes[CLOSE * LANES + lane]) - desk.step
        for t in range(max(start, 0), min(stop, desk.steps)):
            row = first + t * stride
            if seldom(row + stride > last):
                _write(path, min(row, last), max(last - row, 1), keys[t * width + lane])
            else:
                _write(path, row, stride, keys[t * width + lane])
