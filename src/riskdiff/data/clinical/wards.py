"""The private WARDS cohort, in the layout that the Medkit package reads."""

from dataclasses import dataclass
from pathlib import Path

import duckdb

from riskdiff.data.clinical.scan import scan_csv


@dataclass(frozen=True)
class MedkitWards:
    path: Path

    @property
    def files(self) -> list[Path]:
        return [self.path]

    def attach(self, db: duckdb.DuckDBPyConnection) -> None:
        scan_csv(db, "eav", self.path)
        db.execute("""
            CREATE TABLE stays AS SELECT DISTINCT id, id AS person FROM eav WHERE id IS NOT NULL;
            CREATE VIEW readings AS
            SELECT id, time::DOUBLE AS time, variable AS item, try_cast(value AS DOUBLE) AS value,
                0::FLOAT AS value_err, false AS flagged
            FROM eav WHERE variable IS NOT NULL
        """)
