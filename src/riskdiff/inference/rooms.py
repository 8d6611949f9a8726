"""What the rules may do to a measured row: a rule yields to the row's own measurements."""

from collections.abc import Mapping
from copy import copy

import numpy as np

from riskdiff.columns.column_codec import ColumnCodec
from riskdiff.columns.enforcement import determine, enforce, skip
from riskdiff.columns.measures import DateCoder, NumberCoder
from riskdiff.columns.rules import GAP, Order, Room, Rooms, Values
from riskdiff.columns.schema import Name
from riskdiff.columns.stated_errors import Detail, Measurements
from riskdiff.inference.measurements import CONTRADICTED

LIMITED = GAP / 4
"""The doubt about a cell of which only a limit is known."""


def rooms(
    codec: ColumnCodec, readings: Measurements, blunders: Mapping[Name, np.ndarray | bool]
) -> Rooms:
    """A measurement can move as far as its error allows, and a gap or a blunder anywhere.

    None goes past a limit, or below zero in a column that is never negative.
    """
    found = {}
    for name in {name for rule in codec.rules for name in rule.columns}:
        coder, (values, risks) = codec.coders[name], readings[name]
        gaps = np.isnan(values) | blunders.get(name, False)
        low, high = np.where(gaps, 0, values), np.where(gaps, np.inf, values)
        if isinstance(coder, NumberCoder):
            detail, risks = readings.details[name], risks / coder.risk_unit
            reach = np.where(gaps | (detail.side != 0), np.inf, CONTRADICTED * risks)
            high = np.nan_to_num(values) + reach * (1 + detail.skew.clip(min=-0.99))
            low = np.nan_to_num(values) - reach * (1 - detail.skew.clip(max=0.99))
            low = np.where((high >= 0) & (coder.scale.support[0] >= 0), low.clip(min=0), low)
            low, high = (end.clip(*readings.bounds(coder)) for end in (low, high))
            risks = np.where(detail.side == 0, risks, LIMITED)
        found[name] = Room(np.where(gaps, GAP, risks), low, high, coder, ~np.isnan(values))
    return found


def determined(codec: ColumnCodec, readings: Measurements) -> Measurements:
    """Return the readings, with each cell exact that a rule and the exact cells fix."""
    room = rooms(codec, readings, {})
    values = {name: readings[name][0] for name in room}
    sure = [r for r in codec.rules if not any(codec.coders[n].column.blunders for n in r.columns)]
    determine(sure, values, room)
    settled = copy(readings)
    settled.update({n: (values[n], readings[n][1] * (room[n].doubt > 0)) for n in room})
    settled.details = {
        name: Detail(*(field * (room[name].doubt > 0) for field in detail))
        if name in room
        else detail
        for name, detail in readings.details.items()
    }
    return settled


def settle(codec: ColumnCodec, readings: Measurements, centres: Values, deviations: Values) -> None:
    """Make means and modes keep the rules, in place. An error grows by how far its mean moved."""
    if not (codec.rules and codec.rules_in_estimates):
        return
    before, values = dict(centres), dict(centres)
    for name, coder in codec.coders.items():
        if isinstance(coder, DateCoder):  # as it will be written
            values[name] = values[name].round()
    for rule in codec.rules:
        if isinstance(rule, Order) and rule.cell in getattr(codec, "further", ()):
            values[rule.cell] = np.fmax(rule.measure(values), rule.margin)
    enforce(codec.rules, values, rooms(codec, readings, {}), estimates=True)
    centres |= skip(codec.rules, {name: values[name] for name in before}, answered(readings))
    for name, coder in codec.coders.items():
        if name in deviations and isinstance(coder, NumberCoder):
            moved = (centres[name] - before[name]) * coder.risk_unit
            deviations[name] = np.hypot(deviations[name], moved)


def answered(readings: Measurements, rows: np.ndarray | slice = slice(None)) -> Values:
    return {name: ~np.isnan(values[rows]) for name, (values, _) in readings.items()}
