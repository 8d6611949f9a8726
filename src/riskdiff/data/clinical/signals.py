"""Item tables: which items make a signal, how their units convert, and what is plausible."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from riskdiff.errors import InputError


class Item(NamedTuple):
    """A value above `above` becomes (value - subtract) / divide, and must end in [low, high]."""

    item: str
    variable: str
    low: float
    high: float
    above: float
    subtract: float
    divide: float


def list_items(signals: Mapping[str, Any]) -> list[Item]:
    """Flatten a table of conf/clinical/ to one entry for each item."""
    items: dict[str, Item] = {}
    for name, signal in signals.items():
        try:
            entries = _signal(name, **signal)
        except (TypeError, ValueError, AttributeError) as error:
            raise InputError(
                f"The signal {name!r} cannot be used. It takes `range: [low, high]`, and may have "
                "`unit`, a list of `items` and a list of `convert` rules, each with `items`, "
                "`above`, `subtract` or `divide`."
            ) from error
        for entry in entries:
            if (first := items.setdefault(entry.item, entry)).variable != name:
                raise InputError(
                    f"Item {entry.item} is under both {first.variable!r} and {name!r}. Keep one."
                )
    return list(items.values())


def _signal(
    name: str,
    range: Sequence[float],
    unit: str = "",
    items: Sequence[int | str] = (),
    convert: Sequence[Mapping[str, Any]] = (),
) -> list[Item]:
    low, high = map(float, range)
    entries = []
    for item in items or [name]:
        rule = next((rule for rule in convert if item in rule.get("items", [item])), {})
        entries.append(Item(str(item), name, low, high, *_conversion(**rule)))
    return entries


def _conversion(
    items: object = None, above: float = -math.inf, subtract: float = 0, divide: float = 1
) -> tuple[float, float, float]:
    return float(above), float(subtract), float(divide)
