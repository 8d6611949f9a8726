"""MIMIC-III and MIMIC-IV, as their own tables or in MEDS form.

Lab rows have no stay id, and some chart rows lack theirs. So every row is matched in the same
way: to the stay of that patient during which it was charted.
"""

from dataclasses import dataclass
from pathlib import Path

import duckdb

from riskdiff.data.clinical.scan import scan_csv, scan_parquet
from riskdiff.errors import InputError

READING_CODE = r"^(?:LAB//(?:RESULT//)?|ICU_CHART//|MIMIC_IV_(?:LAB)?ITEM/)(\d+)(?:/|$)"
"""The forms that the MIMIC-IV-MEDS and meds_etl packages write, with the item id as the group."""

INTENSIVE_UNIT = r"Intensive Care|SICU|\(CCU\)|Neuro (?:Intermediate|Stepdown)"
"""The care units that MIMIC-IV's `icustays` covers."""

OLDEST = 91
"""MIMIC hides ages over 89. MIMIC-IV gives them as 91, and MIMIC-III as about 300."""

NEONATAL_UNIT = r"\b(?:NICU|NWARD)\b"


@dataclass(frozen=True)
class MimicTables:
    icustays: Path
    chartevents: Path
    labevents: Path
    newborns: bool = False
    hospital: tuple[Path, ...] = ()
    """The tables of patients and of admissions. With them, the stays get their attributes."""

    @property
    def files(self) -> list[Path]:
        return [self.icustays, self.chartevents, self.labevents, *self.hospital]

    def attach(self, db: duckdb.DuckDBPyConnection) -> list[str]:
        columns = scan_csv(db, "icu", self.icustays)
        stay_id = "icustay_id" if "icustay_id" in columns else "stay_id"
        unit = "first_careunit" if "first_careunit" in columns else "''"
        # MIMIC-IV has no `error` column. Its `warning` marks alarms too, and those are real values.
        flagged = "error = '1'" if "error" in scan_csv(db, "chart", self.chartevents) else "false"
        scan_csv(db, "lab", self.labevents)
        db.execute(f"""
            CREATE VIEW admissions AS
            SELECT {stay_id}::BIGINT AS id, subject_id::BIGINT AS person,
                intime::TIMESTAMP AS intime, outtime::TIMESTAMP AS outtime, {unit} AS unit
            FROM icu;
            CREATE VIEW charted AS
            SELECT subject_id, charttime, itemid, valuenum, {flagged} AS flagged FROM chart
            UNION ALL
            SELECT subject_id, charttime, itemid, valuenum, false FROM lab
        """)
        if self.hospital:
            born = "dob" in scan_csv(db, "patients", self.hospital[0])
            scan_csv(db, "hospital", self.hospital[1])
            age = "date_sub('year', dob::TIMESTAMP, intime::TIMESTAMP)"
            age = age if born else "anchor_age::INT + year(intime::TIMESTAMP) - anchor_year::INT"
            db.execute(f"""
                CREATE TABLE statics AS
                SELECT {stay_id}::BIGINT AS id, {_capped(age)} AS age, gender AS sex,
                    {unit} AS unit, admission_type AS admission, hospital_expire_flag::INT AS died
                FROM icu JOIN patients USING (subject_id) LEFT JOIN hospital USING (hadm_id)
            """)
        return _match_to_stays(db, self.newborns)


@dataclass(frozen=True)
class MimicMeds:
    files: list[Path]
    newborns: bool = False
    statics: bool = False

    def attach(self, db: duckdb.DuckDBPyConnection) -> list[str]:
        # The standard says `numeric_value`; flattened copies say `value`.
        columns = scan_parquet(db, "meds", self.files)
        value = "numeric_value" if "numeric_value" in columns else "value"
        # meds_etl has no ICU admissions, only transfers: a stay is an unbroken run of ICU beds.
        db.execute(f"""
            CREATE TABLE moves AS
            SELECT subject_id AS person, time, code, starts_with(code, 'ICU_ADMISSION')
                OR starts_with(code, 'MIMIC_IV_Transfer/')
                AND regexp_matches(code, '{INTENSIVE_UNIT}') AS inside
            FROM meds WHERE time IS NOT NULL AND regexp_matches(
                code, '^(ICU_ADMISSION|ICU_DISCHARGE|MIMIC_IV_(Transfer|Discharge_Location)/)'
            );
            CREATE TABLE admissions AS
            SELECT row_number() OVER (ORDER BY person, time) AS id, person, time AS intime,
                outtime, code AS unit
            FROM (
                SELECT *, lead(time) OVER (PARTITION BY person ORDER BY time, inside) AS outtime
                FROM (
                    FROM moves QUALIFY NOT (
                        inside AND starts_with(code, 'MIMIC_IV_Transfer/')
                        AND lag(inside, 1, false) OVER (PARTITION BY person ORDER BY time, inside)
                    )
                )
            )
            WHERE inside;
            CREATE VIEW charted AS
            SELECT subject_id, time AS charttime, {value} AS valuenum, false AS flagged,
                regexp_extract(code, '{READING_CODE}', 1) AS itemid
            FROM meds
        """)
        if not len(db.table("admissions")):
            raise InputError(
                f"The MEDS files in {self.files[0].parent} show no ICU stay. It takes the codes "
                "ICU_ADMISSION//UNIT or MIMIC_IV_Transfer/UNIT to find them."
            )
        if self.statics:
            _meds_statics(db)
        return _unread_codes(db, value) + _match_to_stays(db, self.newborns)


def _capped(age: str) -> str:
    return f"if({age} > {OLDEST}, {OLDEST}, {age})"


def _meds_statics(db: duckdb.DuckDBPyConnection) -> None:
    """A stay ends in death if the first discharge from hospital after its start says so."""
    db.execute(f"""
        CREATE TABLE people AS
        SELECT subject_id AS person, min(time) FILTER (code = 'MEDS_BIRTH') AS born,
            max(right(code, 1)) FILTER (code != 'MEDS_BIRTH') AS sex
        FROM meds WHERE regexp_matches(code, '^(MEDS_BIRTH$|GENDER//|MIMIC_IV_Gender/)') GROUP BY 1;
        CREATE TABLE discharges AS
        SELECT subject_id AS person, time, ends_with(code, '/DIED')::INT AS died
        FROM meds WHERE regexp_matches(code, '^(HOSPITAL_DISCHARGE|MIMIC_IV_Discharge_Location)/');
        CREATE TABLE statics AS
        SELECT id, {_capped("date_sub('year', born, intime)")} AS age, sex,
            regexp_replace(unit, '^[A-Za-z_]+/+', '') AS unit, died
        FROM admissions LEFT JOIN people USING (person) ASOF LEFT JOIN discharges
        ON admissions.person = discharges.person AND intime <= discharges.time
    """)


def _unread_codes(db: duckdb.DuckDBPyConnection, value: str) -> list[str]:
    """Tell of numbers whose code names a listed item, but in a form that we do not know."""
    rows, example = db.sql(f"""
        SELECT sum(rows), arg_max(code, rows) FROM (
            SELECT code, count({value}) AS rows,
                unnest(regexp_extract_all(code, '\\d{{5,}}')) AS item
            FROM meds GROUP BY code HAVING NOT regexp_matches(code, '{READING_CODE}')
        ) SEMI JOIN items USING (item)
    """).fetchall()[0]
    note = f"Left out {rows or 0:,} readings whose codes have an unknown form, such as {example!r}."
    return [note] if rows else []


def _match_to_stays(db: duckdb.DuckDBPyConnection, newborns: bool) -> list[str]:
    """Define `stays` and `readings` from `admissions` and `charted`, and return the notes."""
    db.execute(
        "CREATE TABLE neonatal AS FROM admissions WHERE regexp_matches(unit, ?) AND ?",
        [NEONATAL_UNIT, not newborns],
    )
    # Most rows are of other items. They go first, before anything in them is parsed.
    db.execute("""
        CREATE TABLE stays AS
        SELECT id, person, intime, coalesce(
            outtime, lead(intime) OVER (PARTITION BY person ORDER BY intime), 'infinity'
        ) AS outtime
        FROM admissions ANTI JOIN neonatal USING (person);
        CREATE VIEW wanted AS
        SELECT subject_id::BIGINT AS person, charttime::TIMESTAMP AS charttime, itemid AS item,
            try_cast(valuenum AS DOUBLE) AS value, flagged
        FROM charted SEMI JOIN items ON itemid = item
        ANTI JOIN neonatal ON subject_id::BIGINT = neonatal.person;
        CREATE VIEW readings AS
        SELECT id, (epoch(charttime) - epoch(intime)) / 3600 AS time, item, value,
            0::FLOAT AS value_err, flagged
        FROM wanted LEFT JOIN stays
        ON wanted.person = stays.person AND charttime >= intime AND charttime < outtime
    """)
    if left_out := len(db.table("admissions")) - len(db.table("stays")):
        return [f"Left out {left_out:,} stays of newborns. data.newborns=true keeps them."]
    return []
