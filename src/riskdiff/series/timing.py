"""A step and a length that suit the times in a file, and what to say when they do not."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from riskdiff.columns.schema import Name
from riskdiff.errors import InputError
from riskdiff.series.grid import Clock

MOST_STEPS = 128
LEAST_RECORDS = 30
FEW_TIMES = 30
"""A file with no more distinct times follows a schedule, and each of them gets its own step."""
MOST_MERGED = 0.005
"""The share of the readings that may fall in the same step as a later one."""
ROUND = [m * 10.0**k for k in range(-9, 13) for m in (1, 2, 5)] + [0.25, 3, 6, 12, 15, 30, 60]
DAYS = [7, 14, 90, 180, 365]
PARTS_OF_A_DAY = [
    s / 86_400 for s in (1, 10, 60, 300, 900, 1800, 3600, 7200, 14_400, 21_600, 43_200)
]


def suit(
    events: pd.DataFrame,
    unit: str,
    span: float | None,
    step: float | None,
    length: int | None,
) -> Clock:
    """Choose what is not given of a window's `span`, which is `length` steps of `step`."""
    if span is not None and length is not None:
        return Clock(span, step or span / length, unit=unit)
    read = events[events["value"].notna()]
    if read.empty:
        raise InputError("No reading can be used: every value is empty.")
    times = np.unique(read["time"])
    low, high = np.quantile(read["time"], [0.01, 0.99])
    # A mistyped time must not stretch the grid.
    times = times[(times >= low - (high - low)) & (times <= high + (high - low))]
    if step is None:
        step = _step(read, times, span, length, unit == "day")
    first = 0.0 if span is not None else float(times[0])
    on_lattice = np.allclose(((times - first) / step + 0.5) % 1, 0.5)
    start = first if on_lattice else math.floor(first / step) * step
    if span is None:
        span = step * (length or math.floor((times[-1] - start) / step + 1e-9) + 1)
    return Clock(span, step, start, unit)


def _step(
    read: pd.DataFrame, times: np.ndarray, span: float | None, length: int | None, days: bool
) -> float:
    """Return the widest round step that keeps the readings apart, within the number of steps."""
    reach, most = span or np.ptp(times), length or MOST_STEPS
    common = np.gcd.reduce(((times - times[0]) * 86_400e3).round().astype(np.int64)) / 86_400e3
    steps = np.array(sorted({*ROUND, *DAYS}))
    steps = np.array([*PARTS_OF_A_DAY, *steps[steps >= 1]]) if days else steps
    steps = np.unique([*steps[steps > common], common or 1])
    if span is not None:
        steps = np.append(steps[np.isclose((span / steps + 0.5) % 1, 0.5)], span)
    needed = span / steps if span else times[-1] // steps - times[0] // steps + 1
    steps = steps[needed.round() <= most] if needed.min() <= most else steps[-1:]
    if length or (steps[0] == common and len(times) <= FEW_TIMES):
        return float(steps[0])
    ordered = read.assign(key=read.groupby(["id", "variable"], sort=False).ngroup())
    key, time = ordered.sort_values(["key", "time"])[["key", "time"]].to_numpy(float).T
    apart = (np.diff(key) == 0) & (np.diff(time) > 0)
    for step, wider in zip(steps, [*steps[1:], np.inf], strict=True):
        merged = apart & (np.diff(np.floor(time / wider + 1e-9)) == 0)
        if merged.sum() > MOST_MERGED * apart.sum() or wider > reach:
            return float(step)
    raise AssertionError("the last step is infinite")


def cautions(events: pd.DataFrame, clock: Clock) -> list[str]:
    """Tell of a grid that loses most readings or is nearly empty, with the likely cause."""
    read = events.loc[events["value"].notna(), ["id", "variable", "time"]]
    inside = read[clock.holds(read["time"].to_numpy())]
    if read.empty:
        return []
    low, high = np.quantile(read["time"], [0.01, 0.99])
    times = f"The times run from about {low:g} to {high:g}."
    if len(inside) < len(read) / 2:
        cause = "If they do not count from the start of each series, subtract that start."
        if clock.start <= low < high / 4:
            cause = (
                "If they are minutes or seconds and not hours, convert them or pass --step 60 or "
                "3600 with --length. For a longer window, raise --length or --step."
                if clock.unit == "hour"
                else "For a longer window, raise --length or --step."
            )
        return [
            f"Only {len(inside) / len(read):.0%} of the readings lie in the grid, {clock}. "
            f"{times} {cause}"
        ]
    steps = inside.assign(time=clock.step_of(inside["time"].to_numpy()))
    kept = steps.drop_duplicates()
    smaller = "If they are days or years and not hours, convert them or lower --step."
    smaller = smaller if clock.unit == "hour" else "Lower --step."
    if len(kept) < len(inside.drop_duplicates()) / 2:
        return [
            f"{1 - len(kept) / len(inside):.0%} of the readings share a step with a later one, "
            f"which replaces them. The grid is {clock}. {times} {smaller}"
        ]
    visits = len(kept.drop_duplicates(["id", "time"])) / kept["id"].nunique()
    if visits < 0.03 * clock.steps or kept["time"].max() < 0.2 * clock.steps - 1:
        cause = (
            "Raise --step."
            if high > clock.start + clock.hours / 2
            else f"Lower --length. {smaller}"
        )
        return [
            f"The grid, {clock}, is nearly empty: a series has readings in {visits:.1f} of its "
            f"steps. {times} {cause}"
        ]
    return []


def follow_up(events: pd.DataFrame, numbers: Mapping[Name, np.ndarray]) -> Name | None:
    """Find an attribute that goes with each record's last time, and is never before it."""
    last = events.groupby("id", sort=False)["time"].max().reset_index(drop=True)
    ties = {
        name: last.rank().corr(pd.Series(values).rank(), min_periods=LEAST_RECORDS)
        for name, values in numbers.items()
        if not (values < last).any() and np.nanstd(values) > 0 and last.std() > 0
    }
    return max(
        (name for name, tie in ties.items() if tie > 0.5), key=ties.__getitem__, default=None
    )
