"""Apply all of a table's rules to rows."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from riskdiff.columns.formulas import Formula
from riskdiff.columns.projection import Projection, linked
from riskdiff.columns.released_rules import Sum
from riskdiff.columns.rules import (
    Asked,
    Fixed,
    Order,
    Room,
    Rooms,
    Rule,
    Scaled,
    Step,
    TimeOfDay,
    Values,
    Weekdays,
)
from riskdiff.columns.schema import Name

PASSES = 3
RULES: dict[str, Any] = {
    rule.key: rule
    for rule in (Asked, TimeOfDay, Step, Weekdays, Fixed, Sum, Formula, Order, Scaled)
}
"""In the order of their repair, but that formulas come last."""


def enforce(rules: list[Rule], values: Values, rooms: Rooms, estimates: bool = False) -> np.ndarray:
    """Repair `values` in place, and tell which rows still break a rule for want of room.

    `estimates` are means, which lie between a column's steps.
    """
    broken = np.zeros(len(next(iter(values.values()))), dtype=bool)
    for table in _tables(rules, values, rooms):
        if len(found := _enforce(*table, estimates)):
            broken |= found.reshape(len(broken), -1).any(axis=1)
    return broken


def _tables(
    rules: list[Rule], values: Values, rooms: Rooms
) -> Iterator[tuple[list[Rule], Values, Rooms]]:
    """Yield the rules of whole rows, and then those of signals, for which each step is a row."""
    timed = [rule for rule in rules if values[rule.columns[0]].ndim > 1]
    if plain := [rule for rule in rules if rule not in timed]:
        yield plain, values, rooms
    if timed:
        shapes = {name: values[name].shape for rule in timed for name in rule.columns}
        steps = {name: values[name].flatten() for name in shapes}
        theirs = {name: _reshaped(rooms[name], (-1,)) for name in shapes}
        yield timed, steps, theirs
        values.update({name: steps[name].reshape(shape) for name, shape in shapes.items()})
        rooms.update({name: _reshaped(theirs[name], shape) for name, shape in shapes.items()})


def _reshaped(room: Room, shape: tuple[int, ...]) -> Room:
    arrays = {key: f for key, f in room._asdict().items() if isinstance(f, np.ndarray)}
    return room._replace(**{key: field.reshape(shape) for key, field in arrays.items()})  # type: ignore[arg-type]


def _enforce(rules: list[Rule], values: Values, rooms: Rooms, estimates: bool) -> np.ndarray:
    others = [r for r in rules if not isinstance(r, Formula | Step if estimates else Formula)]
    groups = list(linked([rule for rule in rules if isinstance(rule, Formula)]))
    close = [rule for rule in rules if isinstance(rule, Order) and rule.cell in values]
    for rule in others:
        if len(rule.columns) == 1:
            rule.repair(values, rooms)
    for order in [*close, *close[::-1]]:
        order.spread(values, rooms)
    checked = [r for r in rules if not isinstance(r, Asked | Step if estimates else Asked)]
    broken = np.zeros(len(values[rules[0].columns[0]]), dtype=bool)
    for _ in range(PASSES):
        for rule in others:
            rule.repair(values, rooms)
        for formulas in groups:
            projection = Projection(formulas, rooms, [rule for rule in others if rule in checked])
            (projection.estimates if estimates else projection.draws)(values)
        broken = np.any([broken & False, *(rule.broken(values) for rule in checked)], axis=0)
        if not broken.any():
            break
    return broken


def determine(rules: list[Rule], values: Values, rooms: Rooms) -> None:
    """Make each cell exact that the exact cells of its row leave no choice about."""
    for table in _tables(rules, values, rooms):
        _determine(*table)


def _determine(rules: list[Rule], values: Values, rooms: Rooms) -> None:
    for _ in range(PASSES):
        before = sum(np.count_nonzero(room.doubt) for room in rooms.values())
        for rule in rules:
            if isinstance(rule, Formula):
                Projection([rule], rooms).determine(values)
            else:
                rule.determine(values, rooms)
        if before == sum(np.count_nonzero(room.doubt) for room in rooms.values()):
            break


def skip(rules: list[Rule], values: Values, answered: Mapping[Name, np.ndarray]) -> Values:
    """Return the values with NaN wherever a question does not apply, unless it was `answered`."""
    values, asked = dict(values), [rule for rule in rules if isinstance(rule, Asked)]
    for rule in PASSES * asked:  # A question whose gate was skipped is skipped too.
        closed = rule.closes(values[rule.gate]) | np.isnan(values[rule.gate])
        closed &= ~answered.get(rule.column, np.False_)
        values[rule.column] = np.where(closed, np.nan, values[rule.column])
    return values
