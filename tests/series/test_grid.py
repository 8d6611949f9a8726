import numpy as np
import pandas as pd
import pytest

from riskdiff.errors import InputError
from riskdiff.series.grid import Clock, check_size, to_events, to_grid


def grid(*readings, clock=None):
    events = pd.DataFrame(readings, columns=["time", "value", "value_err"])
    values, risks = to_grid(events.assign(id="a", variable="HR"), ["HR"], clock or Clock(4))
    return values[0, 0], risks[0, 0]


def test_a_step_takes_its_last_reading_whatever_the_order_of_rows():
    values, _ = grid((1.9, 80, 0), (1.1, 60, 0), (3, 70, 0), (3.5, np.nan, 0))
    np.testing.assert_array_equal(values, [np.nan, 80, np.nan, 70])


def test_readings_at_one_time_are_weighted_by_their_errors():
    values, risks = grid((0.5, 60, 3), (0.5, 70, 4), (0.2, 500, 9), (1, 60, 3), (1, 70, 0))
    assert [*values[:2], *risks[:2]] == pytest.approx([63.6, 70, 2.4, 0])


def test_the_window_holds_its_start_and_not_its_end():
    values, _ = grid((-0.01, 1, 0), (0, 2, 0), (4 - 1e-12, 3, 0), (4, 4, 0))
    np.testing.assert_array_equal(values, [2, np.nan, np.nan, 3])


def test_every_start_of_a_fractional_step_falls_in_that_step():
    clock = Clock(4.8, 0.1)
    np.testing.assert_array_equal(clock.step_of(clock.times), np.arange(48))


def test_listing_a_grid_and_gridding_the_list_are_inverse():
    values, clock = np.random.default_rng(0).random((2, 3, 4)), Clock(8, 2)
    events = to_events(np.array(["z", "a"]), ["c", "b", "a"], clock, value=values)
    assert events["time"].unique().tolist() == [0, 2, 4, 6]
    np.testing.assert_array_equal(to_grid(events, ["c", "b", "a"], clock)[0], values)


@pytest.mark.parametrize(
    ("hours", "step", "message"),
    [(0, 1, "positive"), ("two", 1, "positive"), (48, 5, "whole number"), (1e9, 1, "limit")],
)
def test_a_clock_that_makes_no_sense_is_refused(hours, step, message):
    with pytest.raises(InputError, match=message):
        Clock(hours, step)


@pytest.mark.parametrize(("series", "variables"), [(1, 1100), (10**6, 5)])
def test_sizes_past_the_limits_are_refused(series, variables):
    with pytest.raises(InputError, match=r"limit.*data\.variables"):
        check_size(series, variables, Clock(48))
