"""A user's own readings: `id, time, variable, value`."""

from dataclasses import dataclass
from pathlib import Path

import duckdb
import pandas as pd


def read_events(source: Path | pd.DataFrame) -> pd.DataFrame:
    return pd.read_csv(source) if isinstance(source, Path) else source


@dataclass(frozen=True, eq=False)
class EventsFrame:
    """The result of `read_events` as a source."""

    events: pd.DataFrame

    def attach(self, db: duckdb.DuckDBPyConnection) -> None:
        events = self.events
        # Numbers stand in for the ids, so that the split does not depend on how they are typed.
        numbered = events[["time", "variable", "value"]].assign(
            id=pd.factorize(events["id"])[0],
            person=pd.factorize(events.get("person", events["id"]))[0],
            value_err=events.get("value_err", 0.0),
        )
        db.register("numbered", numbered)
        db.execute("""
            CREATE TABLE stays AS SELECT id, min(person) AS person FROM numbered GROUP BY id;
            CREATE VIEW readings AS
            SELECT id, time, variable::VARCHAR AS item, value, value_err, false AS flagged
            FROM numbered
        """)
