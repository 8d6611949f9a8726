"""A table of attributes, with a row for each series."""

import pandas as pd

from riskdiff.columns import cells
from riskdiff.errors import InputError
from riskdiff.series.form import Form, column_of

PREFIX = "static:"
"""It marks an attribute that rides beside the readings in one frame, repeated on each row."""


def read_statics(frame: pd.DataFrame, form: Form) -> pd.DataFrame:
    """Return the attributes, under their id's label."""
    frame = frame[~cells.blank_rows(frame)]
    is_named = str(form.id).strip().lower() in {str(name).strip().lower() for name in frame.columns}
    ids = column_of(frame, form.id if is_named else None, "id", "Statics")
    labels = cells.labels(ids)
    cells.refuse(ids, labels.isna(), "is empty. Fill it in.")
    cells.refuse(ids, labels.duplicated(), "has two rows in the statics. Keep one.")
    attributes = frame.drop(columns=ids.name).set_axis(labels.to_numpy())
    return attributes.rename_axis(f"the statics of {ids.name}")


def merged(inline: pd.DataFrame | None, stated: pd.DataFrame | None) -> pd.DataFrame | None:
    """Join a wide file's own attributes and a table of statics, whose columns prevail."""
    if inline is None or stated is None:
        return stated if inline is None else inline
    return inline.drop(columns=stated.columns, errors="ignore").join(stated, how="outer")


def for_series(statics: pd.DataFrame, ids: pd.Index) -> tuple[pd.DataFrame, list[str]]:
    """Return a row for each of `ids`, and notes on those that did not match."""
    labels = pd.Index(cells.labels(ids.to_series()))
    found = labels.isin(statics.index)
    if not found.any():
        raise InputError(
            f"No id of the statics, such as {', '.join(map(repr, statics.index[:2]))}, is an id of "
            f"the series, such as {labels[0]!r}. Spell them alike."
        )
    notes = []
    if not found.all():
        notes.append(f"{(~found).sum():,} series have no statics, such as {labels[~found][0]!r}.")
        statics = statics.convert_dtypes(convert_string=False, convert_floating=False)
    if unused := (~statics.index.isin(labels)).sum():
        notes.append(f"Left out {unused:,} rows of the statics, whose ids have no series.")
    return statics.reindex(labels).rename_axis(statics.index.name or "id"), notes


def separate(frame: pd.DataFrame, form: Form) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Return a frame without the attributes that ride in it, and those with a row a series."""
    riding = [name for name in frame.columns if str(name).startswith(PREFIX)]
    if not riding:
        return frame, None
    keys = [name for name in (form.id, "_draw") if name in frame]
    statics = frame.loc[~frame.duplicated(keys), [keys[0], *riding, *keys[1:]]]
    names = {name: name.removeprefix(PREFIX) for name in riding}
    return frame.drop(columns=riding), statics.rename(columns=names).reset_index(drop=True)
