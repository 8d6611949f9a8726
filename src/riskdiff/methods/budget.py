"""The time that a fit may take, shared out among its stages."""

from collections.abc import Callable
from numbers import Real
from time import monotonic, process_time

from riskdiff.errors import InputError

TRIALS = 8
OVERHEAD = 1.5
"""A step takes so many times its loss and gradient, with the optimiser and the logging."""


class Budget:
    """Time becomes a number of steps before a stage starts, so that its rate can still decay."""

    def __init__(self, minutes: float | None = None, cpu_seconds: float | None = None) -> None:
        for name, time in {"minutes": minutes, "cpu_seconds": cpu_seconds}.items():
            if time is not None and not (isinstance(time, Real) and 0 < time < 1e6):
                raise InputError(f"`{name}` must be a positive number, not {time!r}.")
        if minutes and cpu_seconds:
            raise InputError("Give trainer.minutes or trainer.cpu_seconds, not both.")
        self.clock = process_time if cpu_seconds else monotonic
        seconds = 60 * minutes if minutes else cpu_seconds
        self.end = None if seconds is None else self.clock() + seconds

    def __bool__(self) -> bool:
        return self.end is not None

    def allows(self, seconds: float) -> bool:
        return self.end is None or self.clock() + seconds < self.end

    def afford(self, steps: int, trial: Callable[[], object], share: float = 1.0) -> int:
        """Return as many of `steps` as fit in `share` of the time left, each as slow as `trial`."""
        if self.end is None:
            return steps
        trial()
        start = self.clock()
        for _ in range(TRIALS):
            trial()
        each = OVERHEAD * (self.clock() - start) / TRIALS
        return min(steps, max(TRIALS, int(share * (self.end - self.clock()) / each)))
