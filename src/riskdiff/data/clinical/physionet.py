"""The archive of the PhysioNet/CinC Challenge 2012: one small CSV file for each stay."""

import io
import tarfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa
from pyarrow import csv

from riskdiff.data.clinical.scan import scan_csv
from riskdiff.errors import InputError

COLUMNS = ["id", "clock", "item", "value"]


@dataclass(frozen=True)
class Challenge2012:
    archive: Path
    outcomes: Path | None = None
    """With this file, the stays get their attributes."""

    @property
    def files(self) -> list[Path]:
        return [self.archive, *filter(None, [self.outcomes])]

    def attach(self, db: duckdb.DuckDBPyConnection) -> None:
        try:
            db.register("records", self.records())
        except (tarfile.TarError, zlib.error, EOFError, pa.ArrowInvalid) as error:
            raise InputError(
                f"{self.archive} is not a whole archive of the 2012 challenge ({error}). "
                "Download it again."
            ) from error
        # The archive does not say which stays belong to one patient.
        db.execute("""
            CREATE TABLE stays AS SELECT DISTINCT id::BIGINT AS id, id::BIGINT AS person
            FROM records;
            CREATE VIEW readings AS
            SELECT
                id::BIGINT AS id,
                split_part(clock, ':', 1)::INT + split_part(clock, ':', 2)::INT / 60 AS time,
                item, try_cast(value AS DOUBLE) AS value, 0::FLOAT AS value_err, false AS flagged
            FROM records
        """)
        if self.outcomes:
            scan_csv(db, "outcomes", self.outcomes)
            # The challenge writes -1 for "unknown", and some heights in metres or inches.
            db.execute("""
                CREATE TABLE statics AS SELECT
                    id,
                    max(value) FILTER (item = 'Age' AND value >= 0)::INT AS age,
                    ['F', 'M'][1 + max(value) FILTER (item = 'Gender' AND value >= 0)::INT] AS sex,
                    max(value) FILTER (item = 'Height' AND value BETWEEN 100 AND 230) AS height,
                    max(value) FILTER (item = 'Weight' AND value BETWEEN 20 AND 350) AS weight,
                    ['CCU', 'CSRU', 'MICU', 'SICU'][max(value) FILTER (item = 'ICUType')::INT]
                        AS unit,
                    max("In-hospital_death"::INT) AS died
                FROM readings LEFT JOIN outcomes ON id = RecordID::BIGINT
                WHERE time = 0 GROUP BY id
            """)

    def records(self) -> pa.Table:
        """Join the stays' files, with the file's name before each line."""
        lines = io.BytesIO()
        with tarfile.open(self.archive) as archive:
            for member in archive:
                name = Path(member.name)
                if name.stem.isdigit() and (record := archive.extractfile(member)):
                    start = f"\n{name.stem},".encode()
                    lines.write(start.join([b"", *record.read().splitlines()[1:]]))
        lines.seek(0)
        return csv.read_csv(
            lines,
            csv.ReadOptions(column_names=COLUMNS),
            convert_options=csv.ConvertOptions(column_types=dict.fromkeys(COLUMNS, pa.string())),
        )
