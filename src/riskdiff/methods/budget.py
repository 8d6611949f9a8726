"""The time that a fit may take, shared out among its stages."""

from collections.abc import Callable
from numbers import Real
from time import monotonic

from riskdiff.errors import InputError

TRIALS = 8
OVERHEAD = 1.5
"""A step takes so many times its loss and gradient, with the optimiser and the logging."""


class Budget:
    """Time becomes a number of steps before a stage starts, so that its rate can still decay."""

    def __init__(self, minutes: float | None = None) -> None:
        if minutes is not None and not (isinstance(minutes, Real) and 0 < minutes < 1e6):
            raise InputError(f"`minutes` must be a positive number, not {minutes!r}.")
        self.end = None if minutes is None else monotonic() + 60 * minutes

    def __bool__(self) -> bool:
        return self.end is not None

    def afford(self, steps: int, trial: Callable[[], object], share: float = 1.0) -> int:
        """Return as many of `steps` as fit in `share` of the time left, each as slow as `trial`."""
        if self.end is None:
            return steps
        trial()
        start = monotonic()
        for _ in range(TRIALS):
            trial()
        each = OVERHEAD * (monotonic() - start) / TRIALS
        return min(steps, max(TRIALS, int(share * (self.end - monotonic()) / each)))
