"""MIMIC-III and MIMIC-IV, as their own tables or in MEDS form.

Lab rows have no stay id, and some chart rows lack theirs. So every row is matched in the same
way: to the stay of that patient during which it was charted.
"""

from dataclasses import dataclass
from pathlib import Path

import duckdb

from riskdiff.data.clinical.scan import scan_csv, scan_parquet


@dataclass(frozen=True)
class MimicTables:
    icustays: Path
    chartevents: Path
    labevents: Path

    @property
    def files(self) -> list[Path]:
        return [self.icustays, self.chartevents, self.labevents]

    def attach(self, db: duckdb.DuckDBPyConnection) -> None:
        stay_id = "icustay_id" if "icustay_id" in scan_csv(db, "icu", self.icustays) else "stay_id"
        # MIMIC-IV has no `error` column. Its `warning` marks alarms too, and those are real values.
        flagged = "error = '1'" if "error" in scan_csv(db, "chart", self.chartevents) else "false"
        scan_csv(db, "lab", self.labevents)
        db.execute(f"""
            CREATE VIEW admissions AS
            SELECT {stay_id}::BIGINT AS id, subject_id::BIGINT AS person,
                intime::TIMESTAMP AS intime, outtime::TIMESTAMP AS outtime
            FROM icu;
            CREATE VIEW charted AS
            SELECT subject_id, charttime, itemid, valuenum, {flagged} AS flagged FROM chart
            UNION ALL
            SELECT subject_id, charttime, itemid, valuenum, false FROM lab
        """)
        _match_to_stays(db)


@dataclass(frozen=True)
class MimicMeds:
    files: list[Path]

    def attach(self, db: duckdb.DuckDBPyConnection) -> None:
        # The standard says `numeric_value`; flattened copies say `value`.
        columns = scan_parquet(db, "meds", self.files)
        value = "numeric_value" if "numeric_value" in columns else "value"
        db.execute(f"""
            CREATE TABLE moves AS
            SELECT subject_id AS person, time, starts_with(code, 'ICU_ADMISSION') AS arrives
            FROM meds WHERE code LIKE 'ICU_ADMISSION%' OR code LIKE 'ICU_DISCHARGE%';
            CREATE VIEW admissions AS
            SELECT row_number() OVER (ORDER BY person, time) AS id, person, time AS intime, outtime
            FROM (
                SELECT *, lead(time) OVER (PARTITION BY person ORDER BY time, arrives) AS outtime
                FROM moves
            )
            WHERE arrives;
            CREATE VIEW charted AS
            SELECT subject_id, time AS charttime, split_part(code, '//', 2) AS itemid,
                {value} AS valuenum, false AS flagged
            FROM meds WHERE starts_with(code, 'LAB//')
        """)
        _match_to_stays(db)


def _match_to_stays(db: duckdb.DuckDBPyConnection) -> None:
    """Define `stays` and `readings` from `admissions` and `charted`."""
    # Most rows are of other items. They go first, before anything in them is parsed.
    db.execute("""
        CREATE TABLE stays AS
        SELECT id, person, intime, coalesce(
            outtime, lead(intime) OVER (PARTITION BY person ORDER BY intime), 'infinity'
        ) AS outtime
        FROM admissions;
        CREATE VIEW wanted AS
        SELECT subject_id::BIGINT AS person, charttime::TIMESTAMP AS charttime, itemid AS item,
            try_cast(valuenum AS DOUBLE) AS value, flagged
        FROM charted SEMI JOIN items ON itemid = item;
        CREATE VIEW readings AS
        SELECT id, (epoch(charttime) - epoch(intime)) / 3600 AS time, item, value,
            0::FLOAT AS value_err, flagged
        FROM wanted LEFT JOIN stays
        ON wanted.person = stays.person AND charttime >= intime AND charttime < outtime
    """)
