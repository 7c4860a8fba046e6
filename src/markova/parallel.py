"""The thread pool. Kernels are serial and release the GIL; this module runs them side by side."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from threading import RLock
from typing import Any

from markova.errors import MarkovaError
from markova.validation import require_integer

MOST_THREADS = 256
_PART = 2**20
_limit: ContextVar[int | None] = ContextVar("markova_threads", default=None)
_pool: ThreadPoolExecutor


def _renew_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(MOST_THREADS, thread_name_prefix="markova")


_renew_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_pool)  # a child inherits the pool but none of its threads


@contextmanager
def threads(n: int) -> Iterator[None]:
    """Use at most `n` threads for the calls inside this block. Results are the same, bit for bit."""
    token = _limit.set(require_integer(n, "threads", minimum=1))
    try:
        yield
    finally:
        _limit.reset(token)


@cache
def _count_allowed_cores() -> int:
    """Within the CPU quota of a container, which the standard library does not read."""
    import loky

    return loky.cpu_count()


def thread_count() -> int:
    """The limit from `threads`, else from MARKOVA_THREADS, else every core that this process may use."""
    if limit := _limit.get():
        return limit
    if text := os.environ.get("MARKOVA_THREADS", "").strip():
        if not text.isdecimal() or int(text) < 1:
            raise MarkovaError(f"MARKOVA_THREADS is {text!r}. Set it to an integer of 1 or more, or unset it.")
        return int(text)
    return min(os.process_cpu_count() or 1, _count_allowed_cores())


def in_parts[Result](function: Callable[[slice], Result], size: int) -> list[Result]:
    """For NumPy work along a long array, which would otherwise be all that one thread does alone."""
    if size <= _PART:
        return [function(slice(None))]
    return run_tasks(lambda n: function(slice(n * _PART, (n + 1) * _PART)), -(-size // _PART))


def run_exclusively[Result](lock: RLock, function: Callable[..., Result], *arguments: Any) -> Result:
    """Call `function` under `lock`. A `with` block would keep the lock if Ctrl-C came just as it was acquired."""
    try:
        lock.acquire()
        return function(*arguments)
    finally:
        try:  # noqa: SIM105, as suppress() would run Python code that could be interrupted too
            lock.release()
        except RuntimeError:  # interrupted while waiting for it
            pass


def start(function: Callable[..., None], *arguments: int) -> None:
    """Offer help that nothing waits for."""
    with suppress(RuntimeError):  # the pool takes no work while the interpreter exits
        _pool.submit(function, *arguments)


def run_tasks[Result](task: Callable[[int], Result], count: int) -> list[Result]:
    """`[task(0), ..., task(count - 1)]`, shared between the calling thread and the pool."""
    if count == 1:
        return [task(0)]
    results: dict[int, Result] = {}
    waiting = list(range(count))[::-1]

    def work() -> None:
        try:
            while True:
                try:
                    index = waiting.pop()
                except IndexError:
                    return
                results[index] = task(index)
        finally:
            waiting.clear()  # after an error or Ctrl-C, the other threads stop too

    helpers = []
    try:
        with suppress(RuntimeError):  # the pool takes no work while the interpreter exits
            for _ in range(min(thread_count(), count) - 1):
                helpers.append(_pool.submit(copy_context().run, work))
        work()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results[index] for index in range(count)]
