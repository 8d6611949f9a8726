"""What every source shares: merging items, dropping bad readings and choosing the variables.

All of it runs in DuckDB, in one pass over the source and in bounded memory.
"""

import json
import logging
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import torch

from riskdiff.columns.column_codec import Coder
from riskdiff.columns.schema import Name
from riskdiff.data.clinical.cache import cached
from riskdiff.data.clinical.signals import Item
from riskdiff.errors import InputError
from riskdiff.series.form import Form
from riskdiff.series.grid import Clock, check_size
from riskdiff.series.statics import read_statics

log = logging.getLogger(__name__)

MAX_THREADS = 8
MEGABYTES_PER_THREAD = 350
"""Past its limit DuckDB spills to disk, but each thread needs room that cannot spill."""

REASONS = {
    "flagged": "flagged as errors",
    "not finite": "without a number",
    "implausible": "outside the plausible range",
    "no stay": "outside every stay",
    "early": "before {0}",
    "late": "at or after {1}",
}


class Source(Protocol):
    def attach(self, db: duckdb.DuckDBPyConnection) -> list[str] | None:
        """Define `stays(id, person)` and `readings(id, time, item, value, value_err, flagged)`.

        Time is in hours. `id` is null for a reading outside every stay, and `value` for text.
        A source that was asked for attributes also defines `statics`, with an `id`.
        If there is an item table, it is in `items`. Return any notes on what was left out.
        """


class FileSource(Source, Protocol):
    @property
    def files(self) -> list[Path]: ...


@dataclass(frozen=True)
class Selection:
    """Which readings to keep."""

    clock: Clock
    variables: int | list[str] | None = None
    """So many of the highest variance, these, or all."""
    min_share: float = 0.0
    """The share of stays that must have a variable for it to be ranked by variance."""
    items: list[Item] | None = None
    """Without an item table, each item is a variable and each number is plausible."""


@dataclass(frozen=True)
class Cohort:
    events: pd.DataFrame
    """id, person, time, variable, value and value_err, sorted by id."""
    variables: list[Any]
    notes: list[str]
    """What was left out, for the user."""
    statics: pd.DataFrame | None = None
    """Attributes, under their id's label."""
    readers: Mapping[Name, Coder] = field(default_factory=dict)
    """The coders with which any variables were read that are more than plain numbers."""


def survey(source: Source, selection: Selection) -> tuple[list[Any], list[str]]:
    """Return the variables to keep, and notes on what is left out."""
    with _database() as db:
        return _select(db, source, selection)


def extract(source: Source, selection: Selection) -> Cohort:
    with _database() as db:
        variables, notes = _select(db, source, selection)
        return Cohort(db.table("events").df(), variables, notes)


def extract_cached(source: FileSource, selection: Selection) -> Path:
    """Return the folder that holds the extraction of these files, for `read_cohort`."""
    inputs = [type(source).__name__, vars(source), asdict(selection)]
    return cached("cohort", inputs, partial(_write_cohort, source, selection))


def read_cohort(folder: Path) -> Cohort:
    with pq.ParquetFile(folder / "events.parquet", read_dictionary=["variable"]) as file:
        # A column at a time, since Arrow's table and the frame would otherwise both be held whole.
        columns = {name: file.read([name])[name].to_pandas() for name in file.schema.names}
    events = pd.DataFrame(columns, copy=False)
    path = folder / "statics.parquet"
    statics = read_statics(pd.read_parquet(path), Form()) if path.exists() else None
    return Cohort(events, **json.loads((folder / "cohort.json").read_text()), statics=statics)


def _write_cohort(source: FileSource, selection: Selection, folder: Path) -> None:
    megabytes = sum(file.stat().st_size for file in source.files) / 1e6
    log.info("Extracting %.0f MB from %s. Later runs reuse it.", megabytes, source.files[0].parent)
    folder.mkdir()
    try:
        with _database(spill_into=folder) as db:
            variables, notes = _select(db, source, selection)
            db.table("events").write_parquet(str(folder / "events.parquet"))
            if ("statics",) in db.sql("SHOW TABLES").fetchall():
                statics = db.sql("FROM statics SEMI JOIN kept USING (id) ORDER BY id")
                statics.write_parquet(str(folder / "statics.parquet"))
    except (duckdb.DataError, duckdb.ProgrammingError, duckdb.IOException) as error:
        raise InputError(
            f"Cannot read the files in {source.files[0].parent}: {str(error).splitlines()[0]}\n"
            "Check that they are whole, and laid out as their publisher gives them."
        ) from error
    (folder / "cohort.json").write_text(json.dumps({"variables": variables, "notes": notes}))


@contextmanager
def _database(spill_into: Path | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
    threads = min(torch.get_num_threads(), MAX_THREADS)  # torch has this job's share of the cores
    with tempfile.TemporaryDirectory(dir=spill_into) as scratch:
        config = {
            "memory_limit": f"{MEGABYTES_PER_THREAD * max(threads, 2)}MB",
            "temp_directory": scratch,
            "threads": str(threads),
            "preserve_insertion_order": "false",
            # DuckDB takes a gzipped file for a few rows, and would hold it in a join's hash table.
            # So joins stay as written: the readings stream on the left.
            "disabled_optimizers": "join_order,build_side_probe_side",
        }
        with duckdb.connect(config=dict(config)) as db:
            db.execute(f"SET enable_progress_bar = {sys.stdout.isatty()}")
            yield db


def _select(
    db: duckdb.DuckDBPyConnection, source: Source, selection: Selection
) -> tuple[list[str], list[str]]:
    """Define the view `events`, and return its variables and the notes."""
    if selection.items is not None:
        db.from_df(pd.DataFrame(selection.items)).create("items")
    notes = source.attach(db) or []
    _judge(db, selection)
    drops = _count_drops(db, selection.clock)
    notes += _unmatched(db, selection.items or []) + drops
    found = db.sql("""
        SELECT variable, var_pop(value) AS variance, count(DISTINCT id) AS stays
        FROM judged WHERE dropped IS NULL GROUP BY variable ORDER BY variable
    """).df()
    if found.empty:
        advice = ["Time must be in hours."] if drops and selection.clock.unit == "hour" else []
        raise InputError(" ".join(["No reading can be used.", *notes, *advice]))
    (stays,) = db.sql("SELECT count(*) FROM stays").fetchall()[0]
    try:
        variables = _choose(found.set_index("variable"), stays, selection)
    except InputError as error:
        raise InputError(" ".join([str(error), *notes])) from None
    db.execute("CREATE TABLE chosen AS SELECT unnest(?) AS variable", [variables])
    db.execute("""
        CREATE VIEW kept AS
        FROM judged SEMI JOIN chosen USING (variable) WHERE dropped IS NULL;
        CREATE VIEW events AS
        SELECT id, person, time, variable, value, value_err
        FROM kept JOIN stays USING (id) ORDER BY id, time, variable, value
    """)
    (read,) = db.sql("SELECT count(DISTINCT id) FROM kept").fetchall()[0]
    check_size(read, len(variables), selection.clock)
    if read < stays:
        notes.append(f"Left out {stays - read:,} of {stays:,} series, which have no reading.")
    return variables, notes


def _judge(db: duckdb.DuckDBPyConnection, selection: Selection) -> None:
    """Make the table `judged`: converted readings, each with any reason to drop it."""
    if selection.items is None:
        converted = "SELECT *, item AS variable, true AS plausible FROM readings"
    else:
        # Rounding removes the noise of conversions and of single-precision sources.
        converted = """
            SELECT *, value BETWEEN low AND high AS plausible FROM (
                SELECT * REPLACE (
                    round(if(value > above, (value - subtract) / divide, value), 4) AS value
                )
                FROM readings JOIN items USING (item)
            )
        """
    db.execute(f"CREATE TYPE reason AS ENUM {tuple(REASONS)}")
    db.execute(
        f"""
        CREATE TABLE judged AS
        SELECT id, time, variable, value, value_err, CASE
            WHEN flagged THEN 'flagged'::reason
            WHEN value IS NULL OR NOT isfinite(value) THEN 'not finite'::reason
            WHEN NOT plausible THEN 'implausible'::reason
            WHEN id IS NULL OR time IS NULL THEN 'no stay'::reason
            WHEN time < ? THEN 'early'::reason
            WHEN time >= ? THEN 'late'::reason
        END AS dropped
        FROM ({converted})
        """,
        [selection.clock.start, selection.clock.start + selection.clock.hours],
    )


def _unmatched(db: duckdb.DuckDBPyConnection, items: list[Item]) -> list[str]:
    """Name the listed signals that no row matched, which shows codes of an unexpected form."""
    listed = {item.variable for item in items}
    matched = {name for (name,) in db.sql("SELECT DISTINCT variable FROM judged").fetchall()}
    if not (absent := sorted(listed - matched)):
        return []
    which = f"{len(absent)} of the {len(listed)} signals: {', '.join(absent)}"
    return [
        f"No code in the files matches {which if matched else 'any signal'}. "
        "If they should be there, compare the files' codes with the items under data.signals."
    ]


def _count_drops(db: duckdb.DuckDBPyConnection, clock: Clock) -> list[str]:
    counts = dict(db.sql("SELECT dropped, count(*) FROM judged GROUP BY dropped").fetchall())
    drops = [
        f"{counts[reason]:,} {text.format(*clock.ends)}"
        for reason, text in REASONS.items()
        if reason in counts
    ]
    return [f"Of {sum(counts.values()):,} readings, dropped {', '.join(drops)}."] if drops else []


def _choose(found: pd.DataFrame, stays: int, selection: Selection) -> list[str]:
    wanted = selection.variables
    if wanted is None:
        return found.index.tolist()
    if isinstance(wanted, int):
        common = found[found["stays"] >= selection.min_share * stays]
        if len(common) < wanted:
            raise InputError(
                f"data.variables asks for {wanted}, but {len(common)} are read in "
                f"{selection.min_share:.0%} of the series. Lower it or data.min_share."
            )
        return common["variance"].nlargest(wanted).index.tolist()
    if unknown := [name for name in wanted if name not in found.index]:
        raise InputError(
            f"data.variables names {unknown[0]!r}, which has no usable reading. "
            f"Choose from: {', '.join(found.index[:100])}."
        )
    return wanted
