"""How far a long phase has come, and the time left: a bar on a terminal, a few lines in a log."""

import os
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from threading import Timer
from time import monotonic
from typing import Any, Self, TypeVar

T = TypeVar("T")

DELAY = 2.0
"""A phase that ends within so many seconds shows nothing."""
BETWEEN_LINES = 10.0
"""The least seconds between two lines of a log. They are also a tenth of the phase apart."""
FIRST_LINE = 60.0
"""The most seconds before a log gets its first line, however little is done."""

_is_hidden: ContextVar[bool] = ContextVar("progress is hidden", default=False)


class Progress:
    """One phase, on standard error. A phase inside another shows nothing of its own.

    With `at_once`, even a short phase shows its bar, or its last line.
    """

    def __init__(
        self, title: str, total: float, unit: str = "step", done: int = 0, at_once: bool = False
    ) -> None:
        self.title, self.total, self.unit, self.done = title, total, unit, done
        self.note = ""
        """Shown after the time, such as a loss."""
        self._start, self._first, self._at_once = monotonic(), done, at_once
        self._printed = done
        self._bar: Any = None

    def __enter__(self) -> Self:
        self._is_inner = _is_hidden.get()
        _is_hidden.set(True)
        self._is_live = _is_terminal()
        self._due = self._start + (0 if self._at_once and self._is_live else DELAY)
        # The first part may take long, and until then the bar shows that work has begun.
        self._opener = Timer(DELAY, self._show, [""])
        if self._is_live and not self._is_inner:
            self._opener.daemon = True
            self._opener.start()
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if self._is_inner:
            return
        _is_hidden.set(False)
        self._stop_opener()
        took = monotonic() - self._start
        if error is None and self.done > self._first and (self._at_once or took >= DELAY):
            self.total = self.done  # It may have stopped early.
            self._show(f"took {_clock(took)}")
        if self._bar:
            self._bar.stop()

    def advance(self, count: int = 1) -> None:
        """Cheap enough for every step of a loop."""
        self.done += count
        if self._is_inner or (now := monotonic()) < self._due or self.done == self._first:
            return
        is_endless = not 0 <= self.total < float("inf")
        stride = self._printed - self._first if is_endless else self.total / 10
        if self._printed == self._first and now >= self._start + FIRST_LINE:
            stride = 0
        if self._is_live or (self.done >= self._printed + stride and self.done != self.total):
            self._due, self._printed = now + (0.2 if self._is_live else BETWEEN_LINES), self.done
            self._stop_opener()
            each = (now - self._start) / (self.done - self._first)
            self._show("" if is_endless else f"{_clock(each * (self.total - self.done))} left")

    def _stop_opener(self) -> None:
        if self._opener.is_alive():
            self._opener.cancel()
            self._opener.join()

    def _show(self, time: str) -> None:
        total = int(self.total) if 0 <= self.total < float("inf") else None
        if not self._is_live:
            count = f"{self.unit.capitalize()} {self.done}" + (f" of {total}" if total else "")
            line = ", ".join(filter(None, [f"{self.title}: {count}", time, self.note]))
            print(line, file=sys.stderr, flush=True)
            return
        self._bar = self._bar or _new_bar(self.title)
        self._bar.update(0, completed=self.done, total=total, text=f"{time}  {self.note}")
        self._bar.start()
        self._bar.refresh()


def tracked(items: Collection[T], title: str, unit: str = "step") -> Iterator[T]:
    with Progress(title, len(items), unit) as progress:
        for item in items:
            yield item
            progress.advance()


def in_parts(rows: int, size: int, title: str) -> Iterator[slice]:
    """Yield slices of at most `size` that cover so many rows."""
    with Progress(title, rows, "row") as progress:
        for start in range(0, rows, size):
            yield slice(start, stop := min(start + size, rows))
            progress.advance(stop - start)


@contextmanager
def hidden(is_hidden: bool = True) -> Iterator[None]:
    """Show none of the phases in a block."""
    token = _is_hidden.set(is_hidden or _is_hidden.get())
    try:
        yield
    finally:
        _is_hidden.reset(token)


def _is_terminal() -> bool:
    if not (sys.stderr.isatty() or "FORCE_COLOR" in os.environ or "ipykernel" in sys.modules):
        return False  # Without importing rich, which a short command has no time for.
    from rich.console import Console

    console = Console(stderr=True)
    return console.is_terminal or console.is_jupyter


def _new_bar(title: str) -> Any:
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn(title),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[text]}"),
        console=Console(stderr=True),
        auto_refresh=False,
        redirect_stdout=False,
    )
    bar.add_task("", total=None, text="")
    return bar


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=max(0, round(seconds)))).removeprefix("0:")
