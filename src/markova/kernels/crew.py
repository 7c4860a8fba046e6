"""Share a sweep's tasks between threads without Python, whose hand-overs cost as much as a small sweep does.

Each helper watches a cell. After a job it watches for a few milliseconds more, since the next often follows at once.
"""

import os
import platform
import threading
from typing import Any

from llvmlite import ir

from markova.kernels.compiling import helper, kernel
from markova.kernels.memory import integers
from markova.kernels.records import DESK_WORDS, SCRATCH_WORDS, address, call_kernel, desk_at, words
from markova.kernels.simd import intrinsic
from markova.kernels.sweep import sweep
from markova.kernels.tracing import INT64, builder, inline, integer, native
from markova.parallel import MOST_THREADS, start

# A cell holds one of these, or the address of a desk that is on offer, or that plus 1 once the helper has taken it.
_ASLEEP, _WATCHING = 0, 1
_APART = 128  # bytes between cells
_PATIENCE = 150_000


def _cell(at: Any) -> Any:
    return builder().inttoptr(integer(at), INT64.as_pointer())


@inline
def _load(at: int) -> int:
    return native(builder().load_atomic(_cell(at), "acquire", 8))


@inline
def _swap(at: int, old: int, new: int) -> int:
    """Put `new` in place of `old`. Return what was there."""
    return native(builder().extract_value(builder().cmpxchg(_cell(at), integer(old), integer(new), "seq_cst"), 0))


@inline
def _take_next(at: int) -> int:
    return native(builder().atomic_rmw("add", _cell(at), INT64(1), "seq_cst"))


@inline
def _pause() -> None:
    if platform.machine().lower() in ("x86_64", "amd64"):
        intrinsic("llvm.x86.sse2.pause", ir.VoidType())


@helper
def _work(function: int, at: int) -> None:
    desk = desk_at(at)
    totals, task, end = desk.totals, _take_next(desk.next_task), _load(desk.next_task + 8)
    while task < end:
        desk.task, desk.totals = task, totals + task * desk.totals_stride
        call_kernel(function, (at,))
        task = _take_next(desk.next_task)
    desk.totals = totals


@kernel
def _watch(function: int, cell: int) -> None:
    idle = 0
    while idle < _PATIENCE or _swap(cell, _WATCHING, _ASLEEP) != _WATCHING:
        idle, offer = idle + 1, _load(cell)
        if offer != _WATCHING and _swap(cell, offer, offer + 1) == offer:
            _work(function, offer)
            _swap(cell, offer + 1, _WATCHING)
            idle = 0
        _pause()


@helper
def _lay_desk(template: int, layout: int, scratch: int) -> None:
    desk, first, stop = integers(scratch), SCRATCH_WORDS[0], SCRATCH_WORDS[1]
    for word in range(DESK_WORDS):
        desk[word] = integers(template)[word] + (scratch + integers(layout)[word] if first <= word < stop else 0)


@kernel
def lay_desk(template: int, layout: int, scratch: int) -> None:
    """Copy a desk to the head of some scratch memory. Its buffers go there too, at their offsets in `layout`."""
    _lay_desk(template, layout, scratch)


@kernel
def _lead(function: int, template: int, layout: int, desks_at: int, helpers: int, cells: int) -> None:
    """Work at the first desk, and offer the others. No helper is at one when this returns."""
    desks = integers(desks_at)
    for n in range(helpers + 1):
        _lay_desk(template, layout, desks[n])
    for n in range(helpers):
        _swap(cells + _APART * n, _WATCHING, desks[n + 1])
    _work(function, desks[0])
    for n in range(helpers):
        _swap(cells + _APART * n, desks[n + 1], _WATCHING)
        while _load(cells + _APART * n) == desks[n + 1] + 1:
            _pause()


class _Crew:
    def __init__(self) -> None:
        self._lock, self._cells = threading.Lock(), words(bytes(MOST_THREADS * _APART))
        self._at = address(self._cells)

    def run(self, template: int, layout: int, scratches: list[int]) -> None:
        """Sweep the tasks that the desk's counter has left. While another thread has the crew, work alone."""
        listed, function, helpers = words(scratches), sweep.address, len(scratches) - 1
        if not helpers or self._lock.locked():
            return _lead(function, template, layout, address(listed), 0, 0)
        with self._lock:
            for offset in range(0, _APART * helpers, _APART):
                if self._cells[offset // 8] == _ASLEEP:
                    watch, self._cells[offset // 8] = _watch.function, _WATCHING
                    start(watch, function, self._at + offset)
            _lead(function, template, layout, address(listed), helpers, self._at)


crew = _Crew()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Crew.__init__(crew))
