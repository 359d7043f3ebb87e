"""Progress of long work, with the time left, on standard error."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"


class Step:
    """One piece of work. Until it reports a fraction, the time left is the expected time."""

    def __init__(self, title: str, expected_seconds: float) -> None:
        self.title = title
        self.fraction = 0.0
        self._expected = expected_seconds
        self._start = time.monotonic()

    def elapsed(self) -> float:
        return time.monotonic() - self._start

    def describe(self) -> str:
        elapsed = self.elapsed()
        total = elapsed / self.fraction if self.fraction > 0.05 else self._expected
        left = f"about {duration(total - elapsed)} left" if total > elapsed else "nearly done"
        return f"{self.title}: {left}"


@contextmanager
def step(title: str, expected_seconds: float) -> Iterator[Step]:
    """Redraws one line on a terminal. Elsewhere, adds a line each minute."""
    current = Step(title, expected_seconds)
    terminal = sys.stderr.isatty()
    wipe = "\r\033[K" if terminal else ""
    finished = threading.Event()

    def show() -> None:
        while True:
            print(wipe + current.describe(), end="" if terminal else "\n", file=sys.stderr)
            sys.stderr.flush()
            if finished.wait(1 if terminal else 60):
                return

    shower = threading.Thread(target=show, daemon=True)
    shower.start()
    try:
        yield current
    finally:
        finished.set()
        shower.join()
        print(wipe, end="", file=sys.stderr)
    note(f"{title}: done in {duration(current.elapsed())}")
