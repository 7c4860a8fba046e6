"""The records that Python hands to kernels. A field that names a buffer holds its address."""

import ctypes
from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, dataclass_transform

import numba
import numpy as np
from llvmlite import ir
from numpy import ndarray

from markova.kernels.compiling import LANES, Kernel
from markova.kernels.memory import ROW, View
from markova.kernels.simd import Real, Vector
from markova.kernels.tracing import TracedType, builder, inline, integer, native

# Columns of the table of pieces. A piece answers for rows START to STOP of the data. It also runs over LEAD rows
# before them and TRAIL rows after. BEFORE and AFTER number the seams at its ends; -1 is an end of its SEQUENCE.
# At a seam, a LEAD of 0 or a TRAIL of 1 means that the piece takes the vector from its own side of the seam's record.
# A lone piece that is REVERSED runs from its last row to its first; see `inference/mirroring`.
START, STOP, LEAD, TRAIL, BEFORE, AFTER, SEQUENCE, REVERSED, PIECE_FIELDS = range(9)

# Columns of the outcomes of pieces: log-likelihood; whether the arithmetic lost digits; first impossible row, or inf.
LOG, LOST, DEAD, OUTCOME_FIELDS = range(4)
# The alarms are LOST and DEAD, which go off when some piece is, and this one for a code that is out of range.
REFUSED = LOG

# What is known of each lane, after its outcome: the row of its step 0; the steps at which its own rows open and
# close; its length; the step that has ending weights, or -1; whether its closing vector is given; its weight;
# its sequence; its model, if there are several; 0, or for a lone piece 0, 1, 2, ... The last row is for any stage.
FIRST_ROW, OPEN, CLOSE, LENGTH, ENDING, GIVEN, WEIGHT, OWN_SEQUENCE, OWNER, STEP_IN_VECTOR, SCRATCH, LANE_FIELDS = (
    range(OUTCOME_FIELDS, OUTCOME_FIELDS + 12)
)

# A seam's record is [side, part, state]: what the pieces to its left and right found at the row that they share.
LEFT, RIGHT = range(2)
MANTISSA, EXPONENT, SMOOTHED, PARTS = range(4)  # the first two make the predicted weight

# The forms of a transition matrix: in full; as its non-zeros; as non-zeros that are made anew for each step; as one
# of a few in full, which each column picks by its integer beside the filtered tile.
DENSE, SPARSE, VARYING, PICKED = range(4)

#: A key is 2 ** 52 plus a few states, which have so many bits each. The state that a move leaves is the lowest.
STATE_BITS = 8

# Bits of the forward recursion's option.
KEEP_FILTERED, SHIFTED = 1, 2

# The tiles that a stage can work on.
DENSITY_TILE, FILTERED_TILE, SMOOTHED_TILE, MOVES_TILE, WORK_TILE = range(5)


@dataclass_transform(kw_only_default=True)
def _record(fields: type[Any]) -> Any:
    """Turn annotations into a C structure that Numba reads as a record. Fields start as zero."""
    kinds = {int: ctypes.c_int64, float: ctypes.c_double}
    layout = [(name, kinds[kind]) for name, kind in fields.__annotations__.items()]
    return type(fields.__name__, (ctypes.Structure,), {"_fields_": layout, "__doc__": fields.__doc__})


@_record
class Moves:
    """A transition matrix, arranged to move weights in one direction."""

    form: int = 0
    panels: int = 0  # DENSE, and SPARSE if it is banded: [panel, state read, state written in the panel]
    spans: int = 0  # if panels leave out rows: [panel, (first state read, the one after the last, row of state 0)]
    table: int = 0  # DENSE and PICKED, for a trace: [pick, state read, state written]
    keys: int = 0  # PICKED: laid out like that. Of tied moves, a trace takes the one with the least
    product: int = 0  # a kernel that makes the move: if it is PICKED, from `values`; otherwise from the next two
    blocks: int = 0  # scaled panels
    classes: int = 0  # [read or written, state]: the class that it is read in, or written from
    cells: int = 0  # if there are very few states: [from, to], or 1 if the moves tile has them all; see `unrolling`
    rows: int = 0  # for a trace of up to `LANES` states: [state written, the row that `permuted` reads]
    shortcut: int = 0  # DENSE: a stage that may make the move with less work, from the next two; see `pruning`
    lone_panels: int = 0
    bounds: int = 0
    along: int = 0  # a stage that takes a lone piece's plain steps, from the next two; see `bands`
    diagonals: int = 0  # a tile of [diagonal, state written]
    shifts: int = 0  # their number; then for each, the state written less the state read
    first: int = 0  # otherwise the edges into state k are entries first[k] to first[k + 1] of the next two
    other: int = 0  # the state at the other end
    edge: int = 0  # the edge's number
    values: int = 0  # SPARSE: [edge]. PICKED: [pick, panel, state read, state written in the panel]
    floor: float = 0.0  # the least entry of the matrix, between states that the chain could be in
    least: float = 0.0  # its least positive entry


@_record
class Stage:
    """One kernel of a pipeline, with its own arguments."""

    function: int = 0
    tile: int = 0
    height: int = 0  # the rows of that tile
    parameters: int = 0
    values: int = 0
    size: int = 0
    option: int = 0
    stride: int = 0  # see `owners`
    limit: int = 0  # see `Table`
    totals: int = 0  # where its sums go, in bytes from the desk's totals


@_record
class Desk:
    """One thread's work: what to run, and the memory that it alone writes."""

    states: int = 0
    width: int = 0  # lanes in use: LANES or 1
    stages: int = 0
    stages_ahead: int = 0  # this many run on the way out, tile by tile
    stages_back: int = 0  # and then this many on the way back
    pieces: int = 0
    outcomes: int = 0
    alarms: int = 0
    seams: int = 0
    order: int = 0  # the pieces to run, taken in groups of `width`
    relays: int = 0  # whether each piece starts from where the one before it ended
    bounds: int = 0  # [task]: where its share of `order` begins
    task: int = 0
    next_task: int = 0  # a counter that the threads share, and then its end
    totals_stride: int = 0  # bytes from one task's totals to the next's
    starts: int = 0  # [start, mantissa or exponent, state]; the one after the last is the guess for a lead
    start_count: int = 0
    start_of: int = 0  # [sequence], if there are several
    ending: int = 0  # [mantissa or exponent, state]: the weights of a sequence's last state, if any
    futures: int = 0  # records like the seams', if any. Their left sides weigh the last state of the piece there
    moves_back: int = 0  # for reversed pieces
    weights: int = 0  # [sequence], if any
    owners: int = 0  # [sequence], if there are several models
    totals: int = 0  # begins with [first or last step, start, state]: summed smoothed probabilities
    density_stride: int = 0  # bytes from one stored tile to the next; 0 if one tile is used again
    filtered_stride: int = 0
    beside: int = 0  # bytes from a filtered tile to the rows that are kept with it
    # Scratch memory.
    lanes: int = 0  # [lane field, lane]
    opening: int = 0  # [state, part, lane]
    closing: int = 0
    endings: int = 0
    carried: int = 0  # three buffers of [state, lane]; the first holds the recursion's vector between tiles
    current: int = 0
    spare: int = 0
    runs: int = 0  # see `runs`
    picks: int = 0  # each column's row of a table
    shift: int = 0  # the log of what was divided out of each column's densities
    smoothed: int = 0
    moves: int = 0
    work: int = 0  # for any one stage's own use
    density: int = 0
    filtered: int = 0
    # The tile in hand.
    step: int = 0
    steps: int = 0
    columns: int = 0  # rounded up to whole vectors
    total_steps: int = 0  # of the whole group
    reversed: int = 0
    shortcut: int = 0  # that of the moves, for as long as it pays
    reached: int = 0  # steps of the tile; see `bands`
    goal: int = 0


MOVES, STAGE, DESK = (numba.from_dtype(np.dtype(record)) for record in (Moves, Stage, Desk))

#: The words of a desk, and those among them that point into its scratch memory.
DESK_WORDS, SCRATCH_WORDS = DESK.size // 8, (DESK.offset("lanes") // 8, DESK.offset("step") // 8)

#: The words of a stage, and those among them that hold its buffers.
STAGE_WORDS, BUFFER_WORDS = STAGE.size // 8, (STAGE.offset("parameters") // 8, STAGE.offset("values") // 8)

# NumPy's PyArray_DATA is the word after an object's header. Reading it takes a tenth of the time of `.ctypes.data`.
_AFTER_HEADERS = ctypes.cast(object.__basicsize__, ctypes.POINTER(ctypes.c_int64))


def address(buffer: Any) -> int:
    """Where a contiguous array, some `words` or a record starts; 0 for None. The caller keeps it alive."""
    if buffer is None:
        return 0
    if isinstance(buffer, ndarray):
        assert buffer.flags.c_contiguous
        return _AFTER_HEADERS[id(buffer) >> 3]
    kind = type(buffer)
    return buffer.buffer_info()[0] if kind is array else buffer if kind is int else ctypes.addressof(buffer)


#: A few integers for a kernel to read or write. Just after a sweep, with cold caches, NumPy takes 10 us a call.
words = partial(array, "q")


@inline
def moves_at(at: int) -> Moves:
    return native(integer(at), MOVES)


@inline
def desk_at(at: int) -> Desk:
    return native(integer(at), DESK)


@inline
def call_kernel(function: int, arguments: tuple[Any, ...]) -> None:
    """The arguments are integers, addresses and records."""
    values = list(map(integer, arguments))
    signature = ir.FunctionType(ir.VoidType(), [value.type for value in values])
    builder().call(builder().inttoptr(integer(function), signature.as_pointer()), values)


@inline
def stage_at(at: int, index: Any) -> Stage:
    return native((index * STAGE.size + at).value, STAGE)


_kernels: dict[tuple[Any, ...], Kernel] = {}


def stage_kernel(function: Callable[..., None], kind: type[Vector] = Real, width: int = LANES) -> Kernel:
    """`function(stage, desk, tile)`, compiled for a tile of that kind and width."""
    key = function, kind, width
    return _kernels.get(key) or _kernels.setdefault(
        key, Kernel(function, STAGE, DESK, TracedType(View, (kind, width, ROW)))
    )


@dataclass(slots=True)
class Step:
    """A `Stage` as Python describes it, holding on to its buffers."""

    kernel: Kernel
    tile: int
    height: int
    parameters: Any = None
    values: Any = None
    size: int = 0
    option: int = 0
    sums: int = 0  # floats that it adds up
    work: int = 0  # rows of scratch tile that it needs
    stride: int = 0
    limit: int = 0
    beside: int = 0  # rows of integers that it keeps with each filtered tile
    keep: Any = field(default=None, repr=False)  # buffers that `parameters` points to

    def record(self, totals: int) -> tuple[int, ...]:
        """The fields of its `Stage`, in order."""
        buffers, numbers = (address(self.parameters), address(self.values)), (self.size, self.option, self.stride)
        return self.kernel.address, self.tile, self.height, *buffers, *numbers, self.limit, totals
