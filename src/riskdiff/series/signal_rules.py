"""Rules between the signals of one visit, and between the attributes of one series."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from riskdiff.columns.column_codec import Coder
from riskdiff.columns.rules import Asked, Rule, Scaled, TimeOfDay
from riskdiff.columns.schema import Name
from riskdiff.columns.stated_errors import Detail, Measurements
from riskdiff.errors import InputError
from riskdiff.observation.noise import Noise
from riskdiff.tables.discovery import Discovery
from riskdiff.tables.stated_rules import with_stated

FOR_TABLES = (Asked, Scaled, TimeOfDay)
"""The last two need a table's model, and a signal that is not read is no skipped question."""


def find_rules(
    readings: Measurements,
    coders: Mapping[Name, Coder],
    stated: tuple[dict[str, Any], ...],
    noise: Noise,
) -> list[Rule]:
    """Search a table of visits and a table of attributes, as any table is searched."""
    tables = [
        Discovery(_as_table(readings, names), {name: coders[name] for name in names}, noise)
        for ndim in (2, 1)
        if (names := [name for name, (values, _) in readings.items() if values.ndim == ndim])
    ]
    entries: list[list[dict[str, Any]]] = [[] for _ in tables]
    for entry in stated:
        entries[_table_of(entry, tables)].append(entry)
    try:
        rules = [with_stated(table, tuple(own)) for table, own in zip(tables, entries, strict=True)]
    except InputError as error:
        raise InputError(
            f"{error} A rule of series has only signals, or only attributes."
        ) from None
    return [rule for found in rules for rule in found if not isinstance(rule, FOR_TABLES)]


def _as_table(readings: Measurements, names: list[Name]) -> Measurements:
    """Return a row for each step, or each series, that has a value."""
    rows, table = np.any([~np.isnan(readings[name][0]) for name in names], axis=0), Measurements()
    for name in names:
        table[name] = readings[name][0][rows], readings[name][1][rows]
        if name in readings.details:
            table.details[name] = Detail(*(field[rows] for field in readings.details[name]))
    return table


def _table_of(entry: dict[str, Any], tables: list[Discovery]) -> int:
    """Go by the first column that a rule names. `with_stated` refuses any of another table."""
    if any(kind.key in entry for kind in FOR_TABLES):
        raise InputError(f"The rule {entry} is for tables alone.")
    words = [w for value in entry.values() for w in (value if isinstance(value, list) else [value])]
    homes = {str(name): i for i, table in enumerate(tables) for name in table.coders}
    return next((homes[str(word)] for word in words if str(word) in homes), 0)
