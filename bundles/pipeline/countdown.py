"""How far a cohort has come, and how long the rest will take."""

import time


class Countdown:
    """Its pace is counted from the first case that was segmented, as start-up and skipped cases say nothing of it."""

    def __init__(self, total: int) -> None:
        self.total = total
        self._first: float | None = None
        self._timed = 0

    def after(self, done: int) -> str:
        """The start of a finished case's line, as in "[3/10, 2 min left] ". Call it once for each."""
        if self._first is None:
            self._first = time.monotonic()
        else:
            self._timed += 1
        left = ""
        if self._timed and done < self.total:
            seconds = (time.monotonic() - self._first) / self._timed * (self.total - done)
            left = f", {seconds:.0f} s left" if seconds < 90 else f", {seconds / 60:.0f} min left"
        return f"[{done}/{self.total}{left}] " if self.total > 1 else ""
