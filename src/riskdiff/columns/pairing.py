"""Which columns describe the errors of others, going by their names and their cells."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from riskdiff.columns import cells
from riskdiff.columns.schema import Column, Name, Schema
from riskdiff.errors import InputError

UNIT = re.compile(r"(.+?)[ _]*(?:\((.*)\)|\[(.*)\])")
ERROR = re.compile(
    r"(?P<stem>.+?)(?:[ _.-]+(?i:err(?:or)?|unc(?:ert|ertainty)?)|(?i:err)|Error)[ _]?"
    r"(?i:(?P<up>1|p|hi|high|up|upper|plus|pos|max)|(?P<down>2|m|lo|low|lower|down|minus|neg|min))?"
)
PREFIXED = re.compile(r"(?:e|(?P<up>E)|(?i:err|error|unc))_(?P<stem>.+)")
"""In VizieR's catalogues `e_x` is an error, or the lower one beside `E_x`."""
FLAG = re.compile(r"(?P<stem>.+?)_?(?i:lim)")
DOUBTFUL = re.compile(
    r"(?i)(?:sd|sigma)_(.+)|(.+?)[\W_]+(?:sd|std|stdev|se|sem|stderr|sig|sigma)\d?"
)
"""A standard deviation may be an error, or a measurement in its own right."""


class Pairing(NamedTuple):
    risks: dict[Name, tuple[Name, ...]]
    """Each column's error, or its upper and lower one."""
    flags: dict[Name, Name]
    correlations: dict[tuple[Name, Name], Name]

    @property
    def spent(self) -> set[Name]:
        """The columns that are not data."""
        errors = {name for names in self.risks.values() for name in names}
        return errors | {*self.flags.values(), *self.correlations.values()}


def conventional(name: Name, names: Iterable[Name]) -> tuple[Name, ...]:
    """Return `<name>_err`, or else `_err1` and `_err2`. These pair whatever their cells hold."""
    present, stem = {cells.composed(each): each for each in names}, cells.composed(name)
    for word in ("_err", "_Err", "_ERR"):
        for ends in ([""], ["1", "2"]):
            if found := tuple(present[n] for end in ends if (n := stem + word + end) in present):
                return found
    return ()


def pair(frame: pd.DataFrame, columns: Mapping[Name, Column], spare: Collection[Name]) -> Pairing:
    """Find what `columns` leave open among the `spare` columns, which need not be data."""
    risks = {
        name: column.risk
        or (conventional(name, spare) if column.risk is None or column.error else ())
        for name, column in columns.items()
    }
    taken = {source for sources in risks.values() for source in sources}
    free = [name for name in frame.columns if name in spare and name not in taken]
    owners = {_bare(name)[0]: name for name in columns}
    owners |= {cells.composed(name): name for name in columns}

    def numbers(name: Name) -> np.ndarray | None:
        column = columns.get(name, Column(name))
        try:
            values = cells.numbers(frame[name], column.missing)
        except (InputError, KeyError):
            return None
        return values[~np.isnan(values)] if column.kind in (None, "real", "integer") else None

    def holds(name: Name, low: float, high: float) -> bool:
        values = numbers(name)
        return values is not None and bool(((values >= low) & (values <= high)).all())

    for owner, names in _error_names(free, owners).items():
        signs = zip(names, (0, -np.inf), strict=False)
        fit = numbers(owner) is not None and all(holds(n, low, np.inf) for n, low in signs)
        if fit and not risks[owner] and columns[owner].risk is None:
            risks[owner] = names
    flags = {
        owner: name
        for name in free
        if (match := FLAG.fullmatch(cells.composed(name))) and match["stem"] in owners
        if numbers(owner := owners[match["stem"]]) is not None
        if (values := numbers(name)) is not None and np.isin(values, (-1, 0, 1)).all()
    }
    correlations = {
        both: name
        for name in free
        if (both := _correlated(name, owners)) and holds(name, -1, 1)
        if all(risks[owner] or columns[owner].error for owner in both)
    }
    return Pairing(risks, flags, correlations)


def of(frame: pd.DataFrame, schema: Schema) -> Pairing:
    """Pair the columns of a frame that may not be the training one. A model keeps its columns."""
    spare = set(frame.columns) - {column.name for column in schema.columns}
    columns = {c.name: c.with_risk([n for n in c.risk or () if n in spare]) for c in schema.columns}
    return pair(frame, columns, spare)


def unpaired(names: Collection[Name]) -> list[Name]:
    """Return those of a model's columns that are named as if they described another's errors."""
    owners = {spelt.lower(): name for name in names for spelt in (_bare(name)[0], str(name))}

    def is_like_one(name: Name) -> bool:
        bare = _bare(name)[0]
        matches = (pattern.fullmatch(bare) for pattern in (ERROR, PREFIXED, FLAG))
        stems = [match["stem"] for match in matches if match]
        stems += [match[1] or match[2]] if (match := DOUBTFUL.fullmatch(bare)) else []
        return any(s.lower() in owners for s in stems) or bool(_correlated(bare.lower(), owners))

    return list(filter(is_like_one, names))


def _bare(name: Name) -> tuple[str, str]:
    """Return a name without its unit, and the unit."""
    match = UNIT.fullmatch(text := cells.composed(name))
    return (match[1], (match[2] or match[3] or "").strip()) if match else (text, "")


def _error_names(names: list[Name], owners: dict[str, Name]) -> dict[Name, tuple[Name, ...]]:
    sides: dict[Name, dict[str, Name]] = {}
    for name in names:
        bare, unit = _bare(name)
        for match in filter(None, (ERROR.fullmatch(bare), PREFIXED.fullmatch(bare))):
            if (owner := owners.get(match["stem"])) is None:
                continue
            own_unit = _bare(owner)[1]
            if unit in ("", own_unit) or not (own_unit or unit == "%"):
                side = next((s for s in ("up", "down") if match.groupdict().get(s)), "both")
                sides.setdefault(owner, {}).setdefault(side, name)
    found: dict[Name, tuple[Name, ...]] = {}
    for owner, named in sides.items():
        if "up" in named and (lower := named.get("down", named.get("both"))) is not None:
            found[owner] = named["up"], lower
        elif "both" in named:
            found[owner] = (named["both"],)
    return found


def _correlated(name: Name, owners: dict[str, Name]) -> tuple[Name, Name] | None:
    if not str(name).lower().endswith("_corr"):
        return None
    words = cells.composed(name).split("_")[:-1]
    for cut in range(1, len(words)):
        a, b = "_".join(words[:cut]), "_".join(words[cut:])
        if a != b and a in owners and b in owners:
            return owners[a], owners[b]
    return None
