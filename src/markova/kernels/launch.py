"""Start sweeps from Python: lay out each task's scratch memory, and share the tasks between threads."""

from array import array
from collections import deque
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import accumulate

import numpy as np

from markova.arrays import Floats, Integers
from markova.kernels.compiling import LANES
from markova.kernels.counts import SIDE
from markova.kernels.crew import crew, lay_desk
from markova.kernels.memory import BLOCK, COLUMNS, ROW
from markova.kernels.products import PANEL
from markova.kernels.records import (
    AFTER,
    BEFORE,
    BUFFER_WORDS,
    DESK_WORDS,
    LANE_FIELDS,
    MOVES_TILE,
    OUTCOME_FIELDS,
    PARTS,
    PIECE_FIELDS,
    STAGE_WORDS,
    START,
    STOP,
    Desk,
    Step,
    address,
    words,
)
from markova.kernels.runs import RUN_FIELDS
from markova.kernels.sweep import sweep
from markova.kernels.unrolling import MOST_STATES
from markova.parallel import MOST_THREADS, thread_count

_LINE = 64  # bytes in a cache line
_TURN = 8  # tasks for each thread between chances for a Ctrl-C
_KEPT_BYTES = 2**26
_MOST_TOTALS = 2**24  # floats, over all the tasks of one launch
_scratch: deque[tuple[Floats, int]] = deque(maxlen=64)  # kept between calls, since fresh pages cost more than a sweep

# Once glibc has freed a block this large, it keeps smaller ones for reuse. Fresh pages can be a quarter of a fit.
np.empty(2**25 - 2**16, np.uint8)


def round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def aligned(size: int, make: Callable[[int], Floats] = np.zeros) -> Floats:
    """Floats that start on a cache line, so that no vector straddles two."""
    room = make(size + _LINE // 8)
    skip = -address(room) % _LINE // 8
    return room[skip : skip + size]


@cache
def _layout(states: int, planes: int, moves: int, work: int) -> Desk:
    """Where each scratch buffer starts, in bytes. The desk comes first, and the stored tiles last, as they vary."""
    moves = max(moves, states**2 * (states <= MOST_STATES))
    vectors = planes * round_up(states, PANEL * BLOCK) * LANES + LANES
    sizes = {"lanes": LANE_FIELDS * LANES} | dict.fromkeys(("opening", "closing", "endings"), states * PARTS * LANES)
    sizes["runs"] = RUN_FIELDS * LANES
    sizes |= dict.fromkeys(("carried", "current", "spare"), vectors)
    sizes |= dict.fromkeys(("picks", "shift"), ROW)
    sizes |= {"smoothed": states * ROW, "moves": planes * moves * ROW, "work": max(work, 1) * ROW}
    sizes |= {"density": 0, "filtered": 0}
    starts = accumulate((8 * size for size in sizes.values()), initial=round_up(8 * DESK_WORDS, _LINE))
    return Desk(**dict(zip(sizes, starts, strict=False)))


class Pipeline:
    """The stages that each tile passes on the way out, and on the way back."""

    def __init__(
        self,
        states: int,
        width: int,
        ahead: Sequence[Step],
        back: Sequence[Step] = (),
        *,
        planes: int = 1,
        keeps_density: bool = False,
        first_sums: int = 0,
    ) -> None:
        self.width, self._steps, self._stages = width, [*ahead, *back], words()
        self._ends, moves, work = [round_up(first_sums, 8)], 0, 0
        for step in self._steps:
            self._stages.extend(step.record(8 * self._ends[-1]))
            self._ends.append(self._ends[-1] + round_up(step.sums, 8))
            moves, work = max(moves, step.height * (step.tile == MOVES_TILE)), max(work, step.work)
        self.layout = _layout(states, planes, moves, work)
        self._movable: list[tuple[int, int]] | None = None
        self.tile_bytes = 8 * (planes * states + ahead[0].beside) * ROW
        self.fields = {
            "states": states,
            "width": width,
            "stages": address(self._stages),
            "stages_ahead": len(ahead),
            "stages_back": len(back),
            "totals_stride": 8 * self._ends[-1],
            "beside": 8 * planes * states * ROW,
            "density_stride": self.tile_bytes * keeps_density,
            "filtered_stride": self.tile_bytes * bool(back),
        }

    def aim(self, moved: dict[int, int]) -> None:
        """Where the stages were made with one of these addresses, which are always the same, use its new one."""
        stages = self._stages
        if self._movable is None:
            places = (start + word for start in range(0, len(stages), STAGE_WORDS) for word in BUFFER_WORDS)
            self._movable = [(place, stages[place]) for place in places if stages[place] in moved]
        for place, old in self._movable:
            stages[place] = moved[old]

    def sums(self, totals: Floats) -> list[Floats]:
        """Split totals into those of each stage that adds something up."""
        return [totals[end : end + step.sums] for step, end in zip(self._steps, self._ends, strict=False) if step.sums]

    def earlier_sums(self, totals: Floats) -> Floats:
        """Those of all stages but the last, together."""
        return totals[: self._ends[-2]]

    def last_sums(self, totals: Floats) -> Floats:
        return totals[self._ends[-2] : self._ends[-2] + self._steps[-1].sums]

    def share_out(self, count: int, nanoseconds: float) -> array[int]:
        """Where each task's share of so many pieces begins, in whole groups, and where the last ends.

        Waking a thread costs up to 50 us. Long jobs make more tasks, for more cores and a prompt Ctrl-C. Where there
        are no totals to add up, a task costs little, and more of them end closer together.
        """
        groups, sums = -(-count // self.width), self._ends[-1]
        wanted = max(
            min(nanoseconds / 3e4, 2 if sums else 2 * _TURN),
            min(nanoseconds / 1.5e5, 8),
            min(nanoseconds / 2e6, 64),
            nanoseconds / 1e8,
        )
        tasks = min(2 ** (max(int(wanted), 1).bit_length() - 1), groups, max(2, _MOST_TOTALS // max(sums, 1)))
        share, more = divmod(groups, tasks)
        return words([min((share * task + min(task, more)) * self.width, count) for task in range(tasks + 1)])


class Launch:
    """A sweep that is ready to run, as often as wanted. No piece is longer than `longest` steps.

    Task i takes the pieces in `order` between `bounds` i and i + 1. Nothing depends on which thread runs it.
    """

    def __init__(
        self, pipeline: Pipeline, fields: dict[str, int], order: Integers, bounds: Sequence[int], longest: int
    ) -> None:
        self.pipeline, self._order, self._bounds, self._counter = pipeline, order, words(bounds), words((0, 0))
        buffers = {"order": address(order), "bounds": address(self._bounds), "next_task": address(self._counter)}
        self._desk = desk = Desk(**fields, **pipeline.fields, **buffers)
        more_tiles, tile_bytes = (longest - 1) * pipeline.width // COLUMNS, pipeline.tile_bytes
        desk.filtered = tile_bytes + more_tiles * desk.density_stride  # it follows the stored densities
        filtered_bytes = tile_bytes + more_tiles * desk.filtered_stride + 8 * SIDE * ROW
        self._bytes = pipeline.layout.filtered + desk.filtered + filtered_bytes + _LINE
        self._at = address(desk), address(pipeline.layout)

    def standing(self) -> Callable[[], None]:
        """A call that runs the first task, over memory of its own."""
        memory = aligned(self._bytes // 8)
        lay_desk(*self._at, address(memory))
        call = partial(sweep.function, address(memory))
        call.__dict__["buffers"] = self, memory
        return call

    def run(self) -> list[Floats]:
        """Return each task's totals, if there are any."""
        tasks, size, counter, totals = len(self._bounds) - 1, self._desk.totals_stride // 8, self._counter, []
        if size:
            self._desk.totals = address(room := aligned(size * tasks))
            totals = [room[start : start + size] for start in range(0, size * tasks, size)]
        held = [_scratch_of(self._bytes) for _ in range(min(tasks, thread_count(), MOST_THREADS) if tasks > 1 else 1)]
        for first in range(0, tasks, _TURN * len(held)):
            counter[0], counter[1] = first, min(first + _TURN * len(held), tasks)
            crew.run(*self._at, [start for _, start in held])
        _scratch.extend([pair for pair in reversed(held) if pair[0].nbytes <= _KEPT_BYTES])
        return totals


def _scratch_of(size: int) -> tuple[Floats, int]:
    """At least so many bytes, and an aligned address in them."""
    try:
        if (found := _scratch.pop())[0].nbytes >= size:
            return found
    except IndexError:
        pass
    return (memory := np.zeros(size // 8)), round_up(address(memory), _LINE)


def over_rows(states: int, steps: Sequence[Step], start: int, stop: int) -> list[Floats]:
    """Pass rows of the data through stages that need no recursion. Return their sums."""
    pipeline = Pipeline(states, 1, steps)
    firsts = np.arange(start, stop, 16 * COLUMNS) if stop > start else np.array([start])
    pieces = np.zeros((len(firsts), PIECE_FIELDS), np.int64)
    pieces[:, START], pieces[:, STOP] = firsts, np.minimum(firsts + 16 * COLUMNS, stop)
    pieces[:, BEFORE] = pieces[:, AFTER] = -1
    outcomes, unused = np.empty((len(pieces), OUTCOME_FIELDS)), np.zeros(2 * states)
    fields = {"pieces": address(pieces), "outcomes": address(outcomes), "starts": address(unused)}
    bounds = pipeline.share_out(len(pieces), (stop - start) * states)
    totals = Launch(pipeline, fields, np.arange(len(pieces)), bounds, 1).run()
    return pipeline.sums(sum(totals[1:], totals[0])) if totals else []
