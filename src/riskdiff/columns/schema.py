"""What each column of a table is, in a form that a user can edit and pass back."""

import difflib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

from riskdiff.columns import cells
from riskdiff.errors import InputError

FORMAT = 1
KINDS = ("real", "integer", "category", "boolean", "date", "ignore")
MEASURED = ("real", "integer", "date")
"""The kinds whose cells can carry a risk."""
DATE_KEYS = ("date_format", "time_zone", "first_year")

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

    def entry(self) -> dict[str, Any]:
        fields = {"kind": self.kind, "risk": list(self.risk or ()), "missing": list(self.missing)}
        fields |= {key: getattr(self, key) for key in DATE_KEYS}
        return {key: value for key, value in fields.items() if value}

    @classmethod
    def from_entry(cls, name: Name, entry: dict[str, Any]) -> Self:
        keys = ("kind", "risk", "missing", *DATE_KEYS)
        if not isinstance(entry, dict) or not entry.keys() <= set(keys):
            raise InputError(f"column {name!r} must be a mapping with keys from {', '.join(keys)}.")
        if entry.get("kind") not in (None, *KINDS):
            raise InputError(f"the kind of column {name!r} must be one of {', '.join(KINDS)}.")
        risk = _listed(entry["risk"]) if "risk" in entry else None
        if len(risk or ()) > 2:
            raise InputError(f"the risk of column {name!r} must be one column, or a pair.")
        missing = tuple(map(str, _listed(entry.get("missing", ()))))
        return cls(name, entry.get("kind"), risk, missing, **_date_keys(name, entry))


@dataclass(frozen=True)
class Schema:
    """A table's columns in order, less those that hold the risk of another."""

    columns: tuple[Column, ...] = ()

    @property
    def modelled(self) -> list[Column]:
        return [column for column in self.columns if column.kind != "ignore"]

    def write(self, path: Path) -> None:
        content = {"format": FORMAT, "columns": {c.name: c.entry() for c in self.columns}}
        with path.open("w", encoding="utf-8") as file:
            file.write(f"# Edit this and pass it back with --schema. Kinds: {', '.join(KINDS)}.\n")
            yaml.safe_dump(content, file, sort_keys=False, allow_unicode=True)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            # The base loader keeps `no`, `007` and `NA` as the text that was typed.
            content = yaml.load(path.read_text(encoding="utf-8-sig"), yaml.BaseLoader)
            if not isinstance(content, dict) or not isinstance(content.get("columns"), dict):
                raise InputError("it needs a mapping such as `columns: {age: {kind: integer}}`.")
            if content.get("format", str(FORMAT)) != str(FORMAT):
                raise InputError(f"its format is {content['format']}. Upgrade riskdiff.")
            return cls(tuple(Column.from_entry(*item) for item in content["columns"].items()))
        except (OSError, UnicodeError, yaml.YAMLError, InputError) as error:
            raise InputError(f"Cannot use the schema {path}: {error}") from None


def find(name: Name, names: Iterable[Name], missing: str) -> Name:
    """Return the column that `name` spells, or raise `missing` with the nearest names."""
    by_text = {str(known): known for known in names}
    for text in (str(name), *(t for t in by_text if cells.composed(t) == cells.composed(name))):
        if text in by_text:
            return by_text[text]
    nearest = difflib.get_close_matches(str(name), by_text, n=12, cutoff=0)
    raise InputError(f"{missing} Choose from {', '.join(map(repr, nearest))}.")


def schema_line(name: object, setting: str) -> str:
    quoted = json.dumps(name, ensure_ascii=False)
    return f"pass --schema a file with `columns: {{{quoted}: {{{setting}}}}}`"


def _date_keys(name: Name, entry: dict[str, Any]) -> dict[str, Any]:
    keys = {key: str(entry[key]) for key in DATE_KEYS if entry.get(key)}
    if not keys.get("first_year", "0").isdecimal():
        raise InputError(f"the first_year of column {name!r} must be a year, such as 1930.")
    return {key: int(text) if key == "first_year" else text for key, text in keys.items()}


def _listed(value: Any) -> tuple[Name, ...]:
    items = value if isinstance(value, list | tuple) else [value]
    return tuple(item if isinstance(item, int) else str(item) for item in items)
