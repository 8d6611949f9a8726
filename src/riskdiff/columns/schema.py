"""What each column of a table is, in a form that a user can edit and pass back."""

import difflib
import json
import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import yaml

from riskdiff.columns import cells
from riskdiff.columns.error_laws import ErrorLaw
from riskdiff.errors import InputError

FORMAT = 3
KINDS = ("real", "integer", "category", "boolean", "date", "ignore")
NUMBERS = ("real", "integer")
MEASURED = (*NUMBERS, "date")
"""The kinds whose cells can carry a risk."""
DATE_KEYS = ("date_format", "time_zone", "first_year")
ROLES = ("weight", "repeats")
RISK_FORMS = ("absolute", "percent", "fraction", "variance")
AMOUNT = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})? ?%?")
RANGES = {"risk_factor": (1e-9, math.inf), "risk_floor": (0.0, math.inf), "blunders": (0.0, 0.5)}
RANGES |= {"period": (1e-9, math.inf)}
RANGES |= dict.fromkeys(("min", "max"), (-math.inf, math.inf))

Name = str | int


@dataclass(frozen=True)
class Column:
    """One column. What is None is inferred from the data."""

    name: Name
    kind: str | None = None
    risk: tuple[Name, ...] | None = None
    """The column that holds the scale of this one's noise, or an upper and a lower error."""
    missing: tuple[str, ...] = ()
    """More spellings of a gap, such as -999."""
    date_format: str | None = None
    time_zone: str | None = None
    """The clock of times that are written with an offset: a zone's name, or one offset."""
    first_year: int | None = None
    """The earliest year that a year of two digits can mean."""
    error: str | None = None
    """One risk for all cells that state none, such as 0.2 or 5%. A file spells it `risk` too."""
    risk_missing: tuple[str, ...] = ()
    """More spellings of a gap in the columns that `risk` names."""
    risk_factor: float | None = None
    """The true errors over the stated ones."""
    blunders: float | None = None
    """The share of cells that are plain wrong."""
    min: float | None = None
    max: float | None = None
    """The support of the true values."""
    role: str | None = None
    """Whether a column that is not modelled weights the rows, or names the repeated object."""
    risk_as: str | None = None
    """What the columns that `risk` names hold, if not errors in this column's own unit."""
    risk_from_value: bool | None = None
    """Whether each error was worked out from the seen value, as √N or a percentage is."""
    risk_floor: float | None = None
    """The least error: any smaller one that is stated, 0 too, is raised to it."""
    cut: tuple[float | None, float | None] | None = None
    """A row is in the table only if its measured value here lay in this range."""
    period: float | None = None
    """Of an angle or a phase."""
    log_scale: bool = field(default=False, compare=False)
    """Whether limits call for one. It is never written, since the coder keeps the scale."""
    law: ErrorLaw | None = field(default=None, compare=False)
    """How errors follow from values. The coder keeps that too."""

    def with_risk(self, names: Iterable[Name]) -> Self:
        return replace(self, risk=tuple(names) or None)

    def entry(self) -> dict[str, Any]:
        fields = {k: list(v) if isinstance(v, tuple) else v for k, v in vars(self).items()}
        fields["risk"] = self.error or fields["risk"]
        return {key: fields[key] for key in KEYS if fields[key] not in (None, [])}

    @classmethod
    def from_entry(cls, name: Name, entry: dict[str, Any]) -> Self:
        if not isinstance(entry, dict) or not entry.keys() <= set(KEYS):
            raise InputError(f"column {name!r} must be a mapping with keys from {', '.join(KEYS)}.")
        for key, options in (("kind", KINDS), ("role", ROLES), ("risk_as", RISK_FORMS)):
            if entry.get(key) not in (None, *options):
                raise InputError(
                    f"the {key} of column {name!r} must be one of {', '.join(options)}."
                )
        fields = _date_keys(name, entry)
        fields |= {key: entry.get(key) for key in ("kind", "role", "risk_as")}
        if AMOUNT.fullmatch(str(entry.get("risk"))):
            fields["error"] = str(entry["risk"])
        elif "risk" in entry:
            fields["risk"] = _listed(entry["risk"])
        if len(fields.get("risk", ())) > 2:
            raise InputError(f"the risk of column {name!r} must be one column, or a pair.")
        for key in ("missing", "risk_missing"):
            fields[key] = tuple(map(str, _listed(entry.get(key, ()))))
        fields |= {key: _number(name, key, entry[key]) for key in RANGES if key in entry}
        if "risk_from_value" in entry:
            fields["risk_from_value"] = _flag(name, "risk_from_value", entry["risk_from_value"])
        if "cut" in entry:
            fields["cut"] = cut_range(name, entry["cut"])
        if fields.get("min", -math.inf) >= fields.get("max", math.inf):
            raise InputError(f"the min of column {name!r} must be under its max.")
        if "period" in fields and fields.keys() & {"min", "max", "cut"}:
            raise InputError(f"column {name!r} has a period, so it can have no min, max or cut.")
        return cls(name, **fields)


KEYS = (
    "kind",
    "risk",
    "risk_as",
    "missing",
    *DATE_KEYS,
    "risk_missing",
    "risk_from_value",
    "cut",
    *RANGES,
    "role",
)


@dataclass(frozen=True)
class Schema:
    """A table's columns in order, less those that hold the risk of another."""

    columns: tuple[Column, ...] = ()
    rules: tuple[dict[str, Any], ...] = ()
    """Rules to add or to drop, as they were written."""

    @property
    def modelled(self) -> list[Column]:
        return [column for column in self.columns if column.kind != "ignore"]

    def in_role(self, role: str) -> Name | None:
        return next((column.name for column in self.columns if column.role == role), None)

    def with_role(self, role: str, name: Name) -> Self:
        """Make `name` the one column in this role."""
        others = [column for column in self.columns if str(column.name) != str(name)]
        others = [replace(c, role=None) if c.role == role else c for c in others]
        return replace(self, columns=(*others, Column(name, "ignore", role=role)))

    def write(self, path: Path) -> None:
        content = {"format": FORMAT, "columns": {c.name: c.entry() for c in self.columns}}
        content |= {"rules": list(self.rules)} if self.rules else {}
        with path.open("w", encoding="utf-8") as file:
            file.write(f"# Edit this and pass it back with --schema. Kinds: {', '.join(KINDS)}.\n")
            yaml.safe_dump(content, file, sort_keys=False, allow_unicode=True)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            # The base loader keeps `no`, `007` and `NA` as the text that was typed.
            content = yaml.load(path.read_text(encoding="utf-8-sig"), yaml.BaseLoader)
            if isinstance(content, dict) and "rules" in content:
                content.setdefault("columns", {})
            if not isinstance(content, dict) or not isinstance(content.get("columns"), dict):
                raise InputError("it needs a mapping such as `columns: {age: {kind: integer}}`.")
            if content.get("format", "1") not in map(str, range(1, FORMAT + 1)):
                raise InputError(f"its format is {content['format']}. Upgrade riskdiff.")
            rules = content.get("rules") or []
            if not isinstance(rules, list) or not all(isinstance(rule, dict) for rule in rules):
                raise InputError("`rules` must be a list such as `[{order: [start, end]}]`.")
            columns = tuple(Column.from_entry(*item) for item in content["columns"].items())
            return cls(columns, tuple(rules))
        except (OSError, UnicodeError, yaml.YAMLError, InputError) as error:
            raise InputError(f"Cannot use the schema {path}: {error}") from None


def find(name: Name, names: Collection[Name], missing: str) -> Name:
    """Return the column that `name` spells, or raise `missing` with the nearest names."""
    if isinstance(name, str) and name in names:  # A wide table asks for every column.
        return name
    by_text = {str(known): known for known in names}
    for text in (str(name), *(t for t in by_text if cells.composed(t) == cells.composed(name))):
        if text in by_text:
            return by_text[text]
    nearest = difflib.get_close_matches(str(name), by_text, n=12, cutoff=0)
    raise InputError(f"{missing} Choose from {', '.join(map(repr, nearest))}.")


def cut_range(name: Name, stated: Any) -> tuple[float | None, float | None]:
    """Read a pair, or "low:high". An end that is None, empty or infinite is open."""
    try:
        low, high = (
            far if end in (None, "", "null", "~") else float(end)
            for end, far in zip(
                stated.split(":") if isinstance(stated, str) else stated,
                (-math.inf, math.inf),
                strict=True,
            )
        )
    except (TypeError, ValueError):
        low = high = math.nan
    if not low < high or (math.isinf(low) and math.isinf(high)):
        raise InputError(
            f"the cut on column {name!r} must be a range such as 1:, :20 or 1:20, not {stated!r}."
        )
    return low if math.isfinite(low) else None, high if math.isfinite(high) else None


def cuts_of(stated: Any) -> dict[str, tuple[float | None, float | None]]:
    """Read the option `cut`, which maps columns to ranges."""
    if not isinstance(stated, Mapping):
        raise InputError('`cut` must be a dict, such as {"flux": (1, None)}.')
    try:
        return {str(name): cut_range(name, ends) for name, ends in stated.items()}
    except InputError as error:
        raise InputError(f"Cannot use --cut: {error}") from None


def schema_line(name: object, setting: str) -> str:
    quoted = json.dumps(name, ensure_ascii=False)
    return f"pass --schema a file with `columns: {{{quoted}: {{{setting}}}}}`"


def _date_keys(name: Name, entry: dict[str, Any]) -> dict[str, Any]:
    keys = {key: str(entry[key]) for key in DATE_KEYS if entry.get(key)}
    if not keys.get("first_year", "0").isdecimal():
        raise InputError(f"the first_year of column {name!r} must be a year, such as 1930.")
    return {key: int(text) if key == "first_year" else text for key, text in keys.items()}


def _number(name: Name, key: str, text: Any) -> float:
    low, high = RANGES[key]
    try:
        value = float(text)
    except (TypeError, ValueError):
        value = math.nan
    if not (math.isfinite(value) and low <= value <= high):
        span = f" from {low} to {high}" if math.isfinite(low) else ""
        raise InputError(f"the {key} of column {name!r} must be a number{span}, not {text!r}.")
    return value


def _flag(name: Name, key: str, text: Any) -> bool:
    if (word := str(text).lower()) not in ("true", "yes", "false", "no"):
        raise InputError(f"the {key} of column {name!r} must be true or false, not {text!r}.")
    return word in ("true", "yes")


def _listed(value: Any) -> tuple[Name, ...]:
    items = value if isinstance(value, list | tuple) else [value]
    return tuple(item if isinstance(item, int) else str(item) for item in items)
