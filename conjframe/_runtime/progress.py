"""Progress reporting for long computations: `cf.progress` and `cf.Progress`."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

from conjframe.exceptions import InputTypeError

_REFRESH_SECONDS = 0.1


class Progress(NamedTuple):
    """A progress report, which `cf.progress` passes to its callback.

    Parameters
    ----------
    task
        The name of the computation, such as "fit", "draw" or "compare".
    done
        The number of units completed.
    total
        The total number of units, or None if it is unknown.
    unit
        The unit of `done` and `total`, such as "rows" or "draws".

    Examples
    --------
    >>> print(cf.Progress("compare", done=1500, total=6000, unit="rows"))
    compare: 1,500 of 6,000 rows
    """

    task: str
    done: int
    total: int | None
    unit: str

    def __str__(self) -> str:
        total = "" if self.total is None else f" of {self.total:,}"
        return f"{self.task}: {self.done:,}{total} {self.unit}"


@dataclass(frozen=True, eq=False)
class ProgressTask:
    """Identifies a computation. It has no counter or lock, so transforms remain picklable."""

    name: str
    unit: str
    total: int | None = None

    def report_progress(self, count: int) -> None:
        # Skip the zero-row run that determines a transform's output schema.
        for listener in () if self.total == 0 else tuple(_LISTENERS):
            listener.add_progress(self, count)


class _Listener:
    """Sums each task's counts across threads, and serializes the calls to the callback."""

    def __init__(self, callback: Callable[[Progress], object]) -> None:
        self._callback, self._lock = callback, threading.RLock()
        self._done: WeakKeyDictionary[ProgressTask, int] = WeakKeyDictionary()

    def add_progress(self, task: ProgressTask, count: int) -> None:
        with self._lock:
            self._done[task] = done = self._done.get(task, 0) + int(count)
            self._callback(Progress(task.name, done, task.total, task.unit))


class _StatusLine:
    """A line on stderr that is overwritten with the latest report."""

    def __init__(self) -> None:
        self._latest: Progress | None = None
        self._width, self._next_refresh = 0, 0.0

    def __call__(self, report: Progress) -> None:
        # Display a new task immediately, since its next report may take a long time.
        is_new = self._latest is None or self._latest.task != report.task
        self._latest = report
        if is_new or time.monotonic() >= self._next_refresh:
            self._write_line()

    def end_line(self) -> None:
        if self._latest is not None:
            self._write_line("\n")

    def _write_line(self, end: str = "") -> None:
        text = str(self._latest)
        print(f"\r{text:{self._width}}", end=end, file=sys.stderr, flush=True)
        self._width, self._next_refresh = len(text), time.monotonic() + _REFRESH_SECONDS


# Transforms run on Polars' threads, which do not inherit context variables.
_LISTENERS: list[_Listener] = []


@contextmanager
def progress(callback: Callable[[Progress], object] | None = None) -> Iterator[None]:
    """Report the progress of fits, draws, comparisons, rankings and checks in a `with` block.

    Computations on all threads of this process are reported. Collect a lazy query inside the block.

    Parameters
    ----------
    callback
        A function that receives each `cf.Progress`. It is called on the worker threads, one call
        at a time, and blocks the computation until it returns. By default, reports are printed
        on one line of stderr.

    Returns
    -------
    context manager
        Enables reporting until it exits.

    Examples
    --------
    >>> reports = []
    >>> with cf.progress(reports.append):
    ...     ranks = ads.bayes.rank()
    >>> print(reports[-1])
    rank: 2 of 2 rows
    """
    if not (callback is None or callable(callback)):
        raise InputTypeError(
            f"callback must be a function of one cf.Progress, such as print, not {callback!r}. "
            "Omit callback to print to stderr."
        )
    line = _StatusLine()
    _LISTENERS.append(listener := _Listener(line if callback is None else callback))
    try:
        yield
    finally:
        _LISTENERS.remove(listener)
        line.end_line()
