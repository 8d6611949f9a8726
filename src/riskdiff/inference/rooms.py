"""What the rules may do to a measured row: a rule yields to the row's own measurements."""

from copy import copy

import numpy as np

from riskdiff.columns.codec import ColumnCodec, Readings
from riskdiff.columns.evidence import Measurements
from riskdiff.columns.measures import NumberCoder
from riskdiff.columns.rules import GAP, PASSES, Room, Rooms
from riskdiff.inference.measurements import CONTRADICTED


def rooms(codec: ColumnCodec, readings: Readings, rows: np.ndarray | slice) -> Rooms:
    """A measurement can move as far as its error allows, and a gap anywhere but below zero."""
    found = {}
    for name in {name for rule in codec.rules for name in rule.columns}:
        coder, (values, risks) = codec.coders[name], readings[name]
        values, risks, floor = values[rows], risks[rows], -np.inf
        if isinstance(coder, NumberCoder):
            risks, floor = risks / coder.risk_unit, 0 if coder.scale.low >= 0 else floor
        gaps = np.isnan(values)
        high = np.where(gaps, np.inf, values + CONTRADICTED * risks)
        low = np.fmax(values - CONTRADICTED * risks, np.where(high < floor, -np.inf, floor))
        found[name] = Room(np.where(gaps, GAP, risks), low, high)
    return found


def determined(codec: ColumnCodec, readings: Measurements) -> Measurements:
    """Return the readings, with each cell exact that a rule and the exact cells fix."""
    room = rooms(codec, readings, slice(None))
    values = {name: readings[name][0] for name in room}
    for rule in PASSES * codec.rules:
        rule.determine(values, room)
    settled = copy(readings)
    settled.update({n: (values[n], readings[n][1] * (room[n].doubt > 0)) for n in room})
    return settled
