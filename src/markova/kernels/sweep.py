"""Seat pieces of sequences in lanes, and pass their tiles through a pipeline of stages, out and back."""

import math

from markova.kernels.compiling import LANES, Kernel, helper
from markova.kernels.memory import COLUMNS, all_lanes_at, floats, integers, will_read, will_write
from markova.kernels.records import (
    AFTER,
    BEFORE,
    CLOSE,
    DEAD,
    DENSITY_TILE,
    DESK,
    ENDING,
    EXPONENT,
    FILTERED_TILE,
    FIRST_ROW,
    GIVEN,
    LEAD,
    LEFT,
    LENGTH,
    LOG,
    LOST,
    MANTISSA,
    MOVES_TILE,
    OPEN,
    OUTCOME_FIELDS,
    OWN_SEQUENCE,
    OWNER,
    PARTS,
    PIECE_FIELDS,
    REVERSED,
    RIGHT,
    SEQUENCE,
    SMOOTHED,
    SMOOTHED_TILE,
    START,
    STEP_IN_VECTOR,
    STOP,
    TRAIL,
    WEIGHT,
    Desk,
    call_kernel,
    stage_at,
)
from markova.kernels.simd import anywhere, equal, lane_min


@helper
def _side(desk: Desk, seam: int, side: int) -> int:
    return desk.seams + 8 * (seam * 2 + side) * PARTS * desk.states


@helper
def _start_of(desk: Desk, sequence: int) -> int:
    return integers(desk.start_of)[sequence] if desk.start_of else 0


@helper
def _seat_pairs(desk: Desk, pairs_at: int, lanes_at: int, lane: int) -> None:
    pairs, lanes, states = floats(pairs_at), floats(lanes_at), desk.states
    for k in range(states):
        lanes[(k * PARTS + MANTISSA) * LANES + lane] = pairs[MANTISSA * states + k]
        lanes[(k * PARTS + EXPONENT) * LANES + lane] = pairs[EXPONENT * states + k]


@helper
def _seat(desk: Desk, first: int, seated: int) -> int:
    """Describe the group's pieces lane by lane, with the vectors that they start from. Return the longest's steps."""
    lanes, closing, states, longest = floats(desk.lanes), floats(desk.closing), desk.states, 0
    for lane in range(LANES):
        # Lanes to spare follow the first piece, with no length. A lone piece fills every lane, a step apart.
        taken = lane < seated or desk.width == 1
        number = integers(desk.order)[first + (lane if lane < seated else 0)]
        piece = integers(desk.pieces + 8 * PIECE_FIELDS * number)
        will_write(desk.outcomes + 8 * OUTCOME_FIELDS * number)
        will_read(desk.pieces + 8 * PIECE_FIELDS * (number + LANES))  # the next group's, as a rule
        lead, trail = piece[LEAD], piece[TRAIL] if desk.stages_back else 0
        close = lead + piece[STOP] - piece[START] if taken else 0
        length = close + trail if taken else 0
        longest, desk.reversed = max(longest, length), piece[REVERSED]
        ending = desk.ending if piece[AFTER] < 0 else desk.futures and desk.futures + 16 * PARTS * states * piece[AFTER]
        lanes[LOG * LANES + lane] = lanes[LOST * LANES + lane] = 0.0
        lanes[DEAD * LANES + lane] = math.inf
        lanes[FIRST_ROW * LANES + lane] = float(piece[STOP] - 1 if desk.reversed else piece[START] - lead)
        lanes[OPEN * LANES + lane] = float(lead)
        lanes[CLOSE * LANES + lane] = float(close)
        lanes[LENGTH * LANES + lane] = float(length)
        lanes[ENDING * LANES + lane] = float(length - 1 if ending else -1)
        lanes[GIVEN * LANES + lane] = 1.0 if trail == 1 and not ending else 0.0
        lanes[WEIGHT * LANES + lane] = floats(desk.weights)[piece[SEQUENCE]] if desk.weights else 1.0
        lanes[OWN_SEQUENCE * LANES + lane] = float(piece[SEQUENCE])
        lanes[OWNER * LANES + lane] = float(integers(desk.owners)[piece[SEQUENCE]] if desk.owners else 0)
        lanes[STEP_IN_VECTOR * LANES + lane] = float(lane if desk.width == 1 else 0)
        if lane < desk.width:
            start = desk.start_count if lead else _start_of(desk, piece[SEQUENCE])
            given = piece[BEFORE] >= 0 and lead == 0
            entry = _side(desk, piece[BEFORE], RIGHT) if given else desk.starts + 16 * states * start
            _seat_pairs(desk, entry, desk.opening, lane)
            if ending:
                _seat_pairs(desk, ending, desk.endings, lane)
            elif trail == 1:
                leaving = floats(_side(desk, piece[AFTER], LEFT))
                for k in range(states):
                    closing[(k * PARTS + SMOOTHED) * LANES + lane] = leaving[SMOOTHED * states + k]
    return longest


@helper
def _run_tile(desk: Desk, step: int, first_stage: int, stage_count: int) -> None:
    desk.step, desk.steps = step, min(COLUMNS // desk.width, desk.total_steps - step)
    desk.columns = (desk.steps * desk.width + LANES - 1) // LANES * LANES
    for index in range(first_stage, first_stage + stage_count):
        stage = stage_at(desk.stages, index)
        if stage.tile == DENSITY_TILE:
            tile = desk.density
        elif stage.tile == FILTERED_TILE:
            tile = desk.filtered
        elif stage.tile == SMOOTHED_TILE:
            tile = desk.smoothed
        else:
            tile = desk.moves if stage.tile == MOVES_TILE else desk.work
        call_kernel(stage.function, (stage, desk, tile))


@helper
def _report(desk: Desk, first: int, seated: int, went_back: bool) -> None:
    """Hand over each lane's outcome, and what it found at its ends: to a seam, or to the totals."""
    lanes, states = floats(desk.lanes), desk.states
    for lane in range(seated):
        number = integers(desk.order)[first + lane]
        piece = integers(desk.pieces + 8 * PIECE_FIELDS * number)
        outcome = floats(desk.outcomes + 8 * OUTCOME_FIELDS * number)
        outcome[LOG], outcome[LOST] = lanes[LOG * LANES + lane], lanes[LOST * LANES + lane]
        outcome[DEAD] = lanes[DEAD * LANES + lane] + lanes[FIRST_ROW * LANES + lane]
        if desk.alarms and outcome[LOST]:
            integers(desk.alarms)[LOST] = 1
        if desk.alarms and outcome[DEAD] < math.inf:
            integers(desk.alarms)[DEAD] = 1
        for end in range(2):
            seam, found = piece[AFTER if end else BEFORE], floats(desk.closing if end else desk.opening)
            if seam >= 0:
                record = floats(_side(desk, seam, LEFT if end else RIGHT))
                # A given vector stays as it was given, in case this arithmetic could not hold it.
                for part in range(0 if end or piece[LEAD] else SMOOTHED, PARTS):
                    if part < SMOOTHED or (went_back and not (end and piece[TRAIL] == 1)):
                        for k in range(states):
                            record[part * states + k] = found[(k * PARTS + part) * LANES + lane]
            elif went_back and desk.totals:
                totals = floats(desk.totals + 8 * states * (end * desk.start_count + _start_of(desk, piece[SEQUENCE])))
                for k in range(states):
                    totals[k] += found[(k * PARTS + SMOOTHED) * LANES + lane]


@helper
def _hand_on(desk: Desk, seam: int) -> None:
    for at in range(SMOOTHED * desk.states if seam >= 0 else 0):
        floats(_side(desk, seam, RIGHT))[at] = floats(_side(desk, seam, LEFT))[at]


def _sweep(desk: Desk) -> None:
    density, filtered, lanes = desk.density, desk.filtered, all_lanes_at(desk.lanes)
    tile_steps = COLUMNS // desk.width
    bounds = integers(desk.bounds + 8 * desk.task)
    stop = bounds[1]
    for first in range(bounds[0], stop, desk.width):
        seated = min(desk.width, stop - first)
        desk.total_steps = _seat(desk, first, seated)
        tiles, hopeful = (desk.total_steps + tile_steps - 1) // tile_steps, True
        lead_tiles = int(lane_min(lanes[OPEN])) // tile_steps  # the way back need not cross those that are all lead
        for turn in range(2 * tiles - lead_tiles if desk.stages_back else tiles):
            back = turn >= tiles
            tile = 2 * tiles - 1 - turn if back else turn
            desk.density, desk.filtered = density + tile * desk.density_stride, filtered + tile * desk.filtered_stride
            _run_tile(
                desk, tile * tile_steps, desk.stages_ahead * back, desk.stages_back if back else desk.stages_ahead
            )
            if not back:
                sound = equal(lanes[LOST], 0.0) & (lanes[LENGTH] > 0.0) & equal(lanes[STEP_IN_VECTOR], 0.0)
                hopeful = anywhere(sound)
                if not hopeful:
                    break
        _report(desk, first, seated, hopeful and desk.stages_back > 0)
        if desk.relays:
            if not hopeful:
                break
            _hand_on(desk, integers(desk.pieces + 8 * PIECE_FIELDS * integers(desk.order)[first])[AFTER])
    desk.density, desk.filtered = density, filtered


#: Run one task.
sweep = Kernel(_sweep, DESK)
