"""A progress bar on standard error, for fits that take a while."""

import sys
import time
from types import TracebackType
from typing import Any, Self

from markova.validation import require_boolean

_DELAY = 1.0  # seconds before a bar appears unasked


class Progress:
    """`is_requested` is True, False, or None for a bar only on a long run at a terminal."""

    def __init__(self, is_requested: bool | None) -> None:
        is_requested = None if is_requested is None else require_boolean(is_requested, "progress")
        at_terminal = sys.stderr is not None and sys.stderr.isatty()
        self._due = (
            0.0 if is_requested else time.monotonic() + _DELAY if is_requested is None and at_terminal else float("inf")
        )
        self._asked = bool(is_requested)
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._bar is not None:
            if error is None:
                self._bar.update(self._task, completed=1.0)
            self._bar.stop()

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def show(self, text: str, done: float) -> None:
        if self._bar is None and self.is_due:
            from rich import console, progress

            columns = progress.BarColumn(20), progress.TimeElapsedColumn(), progress.TextColumn("{task.description}")
            self._bar = progress.Progress(
                *columns, console=console.Console(stderr=True), transient=not self._asked, redirect_stdout=False
            )
            self._task = self._bar.add_task(text, total=1.0)
            self._bar.start()
        if self._bar is not None:
            self._bar.update(self._task, description=text, completed=done)
