import gzip
import io
import json
import re
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pooch
import pytest
import torch
from hydra.utils import instantiate

from riskdiff.data.clinical import extraction
from riskdiff.data.clinical.mimic import MimicMeds, MimicTables
from riskdiff.data.clinical.signals import list_items
from riskdiff.errors import InputError
from riskdiff.runs.config import compose

STAYS = """\
"SUBJECT_ID","ICUSTAY_ID","INTIME","OUTTIME"
1,11,2130-01-01 00:00:00,2130-01-05 00:00:00
1,12,2130-02-01 00:00:00,
2,21,2130-01-01 00:00:00,2130-01-01 10:00:00
3,31,2130-01-01 00:00:00,2130-01-02 00:00:00
"""
CHART = """\
"SUBJECT_ID","ICUSTAY_ID","ITEMID","CHARTTIME","VALUE","VALUENUM","ERROR"
1,11,211,2130-01-01 01:30:00,"80",80,
2,,220045,2130-01-01 02:00:00,"100",100,0
1,11,678,2130-01-01 00:00:00,"98.6",98.6,
2,21,223762,2130-01-01 03:00:00,"37.5",37.5,0
1,11,190,2130-01-01 04:00:00,".4",0.4,
2,21,223835,2130-01-01 04:00:00,"50",50,0
1,11,212,2130-01-01 04:00:00,"Sinus, ""regular""
and slow",,
2,21,220045,2130-01-01 05:00:00,"101",101,1
1,11,211,2130-01-01 05:00:00,"see note",,
1,11,211,2130-01-01 06:00:00,"-1",-1,
1,11,780,2130-01-01 06:00:00,"735",735,
1,11,211,2130-01-03 00:00:00,"81",81,
"""
LAB = """\
"SUBJECT_ID","HADM_ID","ITEMID","CHARTTIME","VALUENUM"
1,,50931,2130-02-01 07:00:00,140
1,,50931,2129-12-31 23:59:00,150
2,,50931,2130-01-01 11:00:00,160
"""
KEPT = [
    [11, 1, 0.0, "temperature", 37.0],
    [11, 1, 1.5, "heart_rate", 80.0],
    [11, 1, 4.0, "fio2", 0.4],
    [12, 1, 7.0, "glucose", 140.0],
    [21, 2, 2.0, "heart_rate", 100.0],
    [21, 2, 3.0, "temperature", 37.5],
    [21, 2, 4.0, "fio2", 0.5],
]


def make(name, **options):
    return instantiate(compose([f"data={name}"]).data, **options, _convert_="all")


def readings(cohort):
    return cohort.events.drop(columns="value_err").to_numpy().tolist()


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(
            gzip.compress(text.encode()) if name.endswith(".gz") else text.encode()
        )
    return str(folder)


@pytest.fixture
def release(tmp_path):
    files = {"ICUSTAYS.csv.gz": STAYS, "CHARTEVENTS.csv.gz": CHART, "LABEVENTS.csv.gz": LAB}
    return write(tmp_path / "o'neil [1]*", files)


def test_the_full_mimic3_form_is_merged_converted_matched_and_counted(release):
    cohort = make("mimic3", path=release, variables=None).load()
    assert readings(cohort) == KEPT
    assert re.match(
        r"No code in the files matches \d+ of the \d+ signals: .*platelets", cohort.notes[0]
    )
    assert "heart_rate" not in cohort.notes[0]
    assert cohort.notes[1:] == [
        "Of 14 readings, dropped 1 flagged as errors, 1 without a number, 2 outside the plausible "
        "range, 2 outside every stay, 1 at or after hour 48.",
        "Left out 1 of 4 series, which have no reading.",
    ]


def test_variance_is_ranked_after_conversion_among_common_variables(release):
    # Unconverted, temperature and FiO2 would come first.
    options = {"path": release, "min_share": 0.5}
    assert make("mimic3", variables=2, **options).load().variables == ["heart_rate", "temperature"]
    with pytest.raises(InputError, match="asks for 4, but 3 are read in 50%"):
        make("mimic3", variables=4, **options).load()
    with pytest.raises(InputError, match=r"'pulse'.*Choose from: fio2, glucose"):
        make("mimic3", variables=["pulse"], **options).load()


def test_mimic4_tables_give_the_same_readings(tmp_path):
    chart = pd.read_csv(io.StringIO(CHART)).query("ERROR != 1").drop(columns="ERROR")
    stays, lab = pd.read_csv(io.StringIO(STAYS)), pd.read_csv(io.StringIO(LAB))
    tables = {"icu/icustays": stays, "icu/chartevents": chart, "hosp/labevents": lab}
    files = {
        f"{name}.csv.gz": table.to_csv(index=False).lower().replace("icustay_id", "stay_id")
        for name, table in tables.items()
    }
    assert (
        readings(make("mimic4", path=write(tmp_path / "a", files), variables=None).load()) == KEPT
    )


def meds(folder, chart="LAB//{}//UNK", lab="LAB//{}//UNK", moves=None, **options):
    """The release above in MEDS form, with a shard for each patient."""
    stays, labs = pd.read_csv(io.StringIO(STAYS)), pd.read_csv(io.StringIO(LAB))
    arrives, leaves = moves or ("ICU_ADMISSION//MICU", "ICU_DISCHARGE//MICU")
    rows = [(s.SUBJECT_ID, s.INTIME, arrives, None) for s in stays.itertuples()]
    rows += [(s.SUBJECT_ID, s.OUTTIME, leaves, None) for s in stays.itertuples()]
    for form, table in ((chart, pd.read_csv(io.StringIO(CHART)).query("ERROR != 1")), (lab, labs)):
        rows += [
            (r.SUBJECT_ID, r.CHARTTIME, form.format(r.ITEMID), r.VALUENUM)
            for r in table.itertuples()
        ]
    rows.append((1, "2130-02-01 06:00:00", "LAB//SPECIMEN_COLLECTED//50931//STAT", None))
    if "Transfer" in arrives:  # A move from one ICU to another starts no new stay.
        rows.append((1, "2130-01-01 01:00:00", "MIMIC_IV_Transfer/Trauma SICU (TSICU)", None))
    events = pd.DataFrame(rows, columns=["subject_id", "time", "code", "numeric_value"])
    events = events.astype({"time": "datetime64[us]", "numeric_value": "float32"})
    for subject, shard in events.groupby("subject_id"):
        (folder / f"data/{subject}").mkdir(parents=True)
        shard.to_parquet(folder / f"data/{subject}/0.parquet")
    return make("mimic4", path=str(folder), **{"variables": None} | options)


MICU = "MIMIC_IV_Transfer/Medical Intensive Care Unit (MICU)"


@pytest.mark.parametrize(
    "forms",
    [
        (),
        ("LAB//{}//bpm", "LAB//RESULT//{}//mg/dL"),
        ("ICU_CHART//{}//UNK", "LAB//RESULT//{}//mg/dL"),
        ("MIMIC_IV_ITEM/{}", "MIMIC_IV_LABITEM/{}", (MICU, "MIMIC_IV_Transfer/Medicine")),
        ("MIMIC_IV_ITEM/{}", "MIMIC_IV_LABITEM/{}", (MICU, "MIMIC_IV_Discharge_Location/HOME")),
    ],
)
def test_each_meds_export_gives_the_readings_of_the_tables(tmp_path, forms):
    cohort = meds(tmp_path, *forms).load()
    assert [row[1:] for row in readings(cohort)] == [row[1:] for row in KEPT]
    assert "unknown form" not in " ".join(cohort.notes)


def test_meds_codes_of_an_unknown_form_are_counted_and_shown(tmp_path):
    notes = meds(tmp_path / "a", lab="BLOOD//{}").load().notes
    assert (
        notes[0] == "Left out 3 readings whose codes have an unknown form, such as 'BLOOD//50931'."
    )
    assert "glucose" in notes[1]
    with pytest.raises(InputError, match=r"asks for 5.*BLOOD//50931"):
        meds(tmp_path / "b", lab="BLOOD//{}", variables=5).load()
    with pytest.raises(InputError, match=r"No reading can be used.*BLOOD//50931.*any signal"):
        meds(tmp_path / "c", "VITAL//{}", "BLOOD//{}").load()
    with pytest.raises(InputError, match="show no ICU stay"):
        meds(tmp_path / "d", moves=("IN", "OUT")).load()


def test_tables_whose_items_are_all_unlisted_get_a_message(release):
    data = make("mimic3", path=release)
    data.selection = replace(data.selection, items=list_items({"a": {"range": [0, 1]}}))
    with pytest.raises(InputError, match="No code in the files matches any signal"):
        data.load()


@pytest.mark.parametrize("unit", ["NICU", "NWARD"])
def test_newborns_are_left_out_and_counted_unless_asked_for(tmp_path, unit):
    stays = pd.read_csv(io.StringIO(STAYS)).assign(FIRST_CAREUNIT=["MICU", None, unit, "TSICU"])
    files = {"ICUSTAYS.csv": stays.to_csv(), "CHARTEVENTS.csv": CHART, "LABEVENTS.csv": LAB}
    options = {"path": write(tmp_path, files), "variables": None}
    adults = make("mimic3", **options).load()
    assert readings(adults) == KEPT[:4]
    assert adults.notes[0].startswith("Left out 1 stays of newborns")
    assert adults.notes[2].startswith("Of 9 readings")
    assert readings(make("mimic3", newborns=True, **options).load()) == KEPT


@pytest.mark.parametrize("cores", [1, 2, 64])
def test_each_thread_has_the_memory_that_duckdb_asks_for(monkeypatch, cores):
    monkeypatch.setattr(torch, "get_num_threads", lambda: cores)
    with extraction._database() as db:
        query = "SELECT current_setting('threads'), current_setting('memory_limit')"
        threads, memory = db.sql(query).fetchall()[0]
    size, unit = memory.split()
    assert threads <= cores
    assert 125 * threads <= float(size) * {"MiB": 1, "GiB": 1024}[unit] <= 3000


def test_an_extraction_is_reused_until_a_file_or_an_option_changes(release, monkeypatch):
    scans, attach = [], MimicTables.attach
    monkeypatch.setattr(MimicTables, "attach", lambda *args: scans.append(attach(*args)))
    data = make("mimic3", path=release, variables=None)
    data.load()
    make("mimic3", path=release, variables=None, seed=1).load()
    assert len(scans) == 1
    assert len(make("mimic3", path=release, variables=None, hours=3).load().events) == 3
    narrow = {"heart_rate": {"range": [90, 300]}}
    assert len(make("mimic3", path=release, variables=None, signals=narrow).load().events) == 6
    write(data.source().labevents.parent, {"LABEVENTS.csv.gz": LAB.replace("140", "141.5")})
    assert 141.5 in data.load().events["value"].tolist()


def hashed(plan):
    """Name the steps of a query's plan whose rows some join holds in memory."""
    children = plan["children"]
    held = steps(children[1]) if "JOIN" in plan["name"] else set()
    return held.union(*map(hashed, children))


def steps(plan):
    return {plan["name"].strip()}.union(*map(steps, plan["children"]))


def test_gzipped_readings_stream_past_the_stays_and_are_never_held(tmp_path):
    stays = STAYS + "".join(f"{i},{i},2130-01-01 00:00:00,\n" for i in range(100, 1100))
    files = {"ICUSTAYS.csv.gz": stays, "CHARTEVENTS.csv.gz": CHART, "LABEVENTS.csv.gz": LAB}
    data = make("mimic3", path=write(tmp_path, files))
    with extraction._database() as db:
        db.from_df(pd.DataFrame(data.selection.items)).create("items")
        data.source().attach(db)
        (plan,) = json.loads(db.sql("EXPLAIN (FORMAT json) FROM readings").fetchall()[0][1])
    assert "READ_CSV" in steps(plan) - hashed(plan)


def test_a_release_is_private_unless_the_user_says_otherwise(release):
    assert make("mimic3", path=release).private and make("wards").private
    assert not make("mimic3", path=release, private=False).private
    assert not make("mimic4").private


@pytest.mark.parametrize("chart", ["a,b\n1,2\n", CHART + "1,11,211,yesterday,80,80,\n", ""])
def test_a_table_of_another_form_gets_a_message(tmp_path, chart):
    files = {"ICUSTAYS.csv": STAYS, "CHARTEVENTS.csv": chart, "LABEVENTS.csv": LAB}
    with pytest.raises(InputError, match="Cannot read the files in"):
        make("mimic3", path=write(tmp_path, files)).load()


def test_a_cut_off_table_is_not_taken_for_a_whole_one(tmp_path):
    many = CHART + "".join(f"1,11,211,2130-01-01 01:00:00,{i},80,\n" for i in range(100_000))
    files = {"ICUSTAYS.csv": STAYS, "CHARTEVENTS.csv.gz": many, "LABEVENTS.csv": LAB}
    data = make("mimic3", path=write(tmp_path, files), variables=None)
    chart = tmp_path / "CHARTEVENTS.csv.gz"
    chart.write_bytes(chart.read_bytes()[:-50_000])
    with pytest.raises(InputError, match="Cannot read the files in"):
        data.load()


def test_a_wrong_folder_is_named_and_the_demo_does_not_stand_in(tmp_path):
    with pytest.raises(InputError, match=r"does not hold ICUSTAYS\.csv"):
        make("mimic3", path=str(tmp_path)).load()


def test_without_local_files_the_demo_is_downloaded_with_its_hashes(monkeypatch, tmp_path):
    fetched = {}

    def retrieve(url, known_hash, name, folder):
        fetched[url] = known_hash
        write(folder, {name: {"I": STAYS, "C": CHART, "L": LAB}[name[0]]})

    monkeypatch.setattr(pooch, "retrieve", retrieve)
    monkeypatch.delenv("RISKDIFF_DATA", raising=False)
    monkeypatch.setenv("RISKDIFF_CACHE", str(tmp_path))
    assert readings(make("mimic3", variables=None).load()) == KEPT
    demo = compose(["data=mimic3"]).data.demo
    assert fetched == {demo.url + name: f"sha256:{sha256}" for name, sha256 in demo.tables}


def test_the_challenge_archive_is_read(tmp_path):
    header = "Time,Parameter,Value\r\n00:00,Age,54\r\n"
    records = {
        "set-a/5.txt": header + "00:30,HR,80\r\n01:00,HR,-1\r\n47:59,pH,735\r\n48:00,HR,70\r\n",
        "set-a/6.txt": header,
    }
    archive = tmp_path / "physionet2012/set-a.tar.gz"
    archive.parent.mkdir()
    with tarfile.open(archive, "w:gz") as tar:
        tar.add(write(tmp_path / "records", records) + "/set-a", "set-a")
    data = make("physionet2012", root=str(tmp_path), variables=None)
    cohort = data.load()
    assert readings(cohort) == [[5, 5, 0.5, "HR", 80]]
    assert "2 outside the plausible range, 1 at or after hour 48" in cohort.notes[1]

    archive.write_bytes(archive.read_bytes()[:60])
    with pytest.raises(InputError, match="not a whole archive"):
        data.load()


@pytest.mark.parametrize("folder", ["wards", "ward"])
def test_wards_is_read_in_medkits_layout(tmp_path, folder):
    rng = np.random.default_rng(0)
    cells = [range(20), [0.25, 7.5, 60], ["Pulse", "O2 Device: CPAP", "SBP"]]
    eav = pd.MultiIndex.from_product(cells, names=["id", "time", "variable"]).to_frame(index=False)
    eav["value"] = rng.normal(size=len(eav)) * np.tile([10, 0.1, 20], 60)
    root = write(tmp_path, {f"{folder}/ward_temporal_train_data_eav.csv.gz": eav.to_csv()})
    data = make("wards", root=root, variables=2)
    assert data.codec.names == ["SBP", "Pulse"]
    assert (~data.splits.train.gaps[0]).nonzero().flatten().tolist() == [0, 7, 48, 55]
    assert compose(["data=wards"]).method.forced_probability == 0.01
    with pytest.raises(InputError, match=r"mistyped\.csv was not found"):
        make("wards", root=root, file="mistyped.csv").load()


def test_without_its_file_wards_points_to_the_open_cohort(tmp_path):
    with pytest.raises(InputError, match=r"private.*ward_temporal.*data=physionet2012"):
        make("wards", root=str(tmp_path)).load()


def test_a_conversion_can_be_tied_to_items():
    weight = {"items": [1, 2], "convert": [{"items": [2], "divide": 2.2}], "range": [1, 400]}
    assert [item.divide for item in list_items({"weight": weight})] == [1, 2.2]


@pytest.mark.parametrize(
    ("signals", "message"),
    [
        ({"a": {"items": [1]}}, "signal 'a'"),
        ({"a": {"range": [0, 1], "convert": [{"times": 2}]}}, "signal 'a'"),
        ({"a": {"range": [0, 1], "convert": {"divide": 2}}}, "signal 'a'"),
        ({name: {"items": [1], "range": [0, 1]} for name in "ab"}, "both 'a' and 'b'"),
    ],
)
def test_a_slip_in_an_item_table_is_named(signals, message):
    with pytest.raises(InputError, match=message):
        list_items(signals)


@pytest.mark.parametrize(
    ("name", "stays"), [("mimic3", 135), ("mimic4", 140), ("physionet2012", 3995)]
)
def test_real_cohorts_give_the_papers_240_cells(data_root, name, stays):
    splits = make(name, root=str(data_root)).splits
    assert splits.codec.layout.shape == (5, 48)
    assert splits.train.rows + splits.validation.rows + splits.reference.rows == stays


def test_real_meds_labs_equal_those_of_the_hospital_table(data_root, tmp_path):
    demo, data = data_root / "mimic-iv-demo", make("mimic4")
    write(tmp_path, {"chartevents.csv": "subject_id,charttime,itemid,valuenum\n"})
    tables = MimicTables(
        demo / "icu/icustays.csv.gz", tmp_path / "chartevents.csv", demo / "hosp/labevents.csv.gz"
    )
    labs = replace(data.selection, variables=["platelets", "creatinine"])
    from_tables, from_meds = (
        extraction.extract(source, labs).events.drop(columns="id")
        for source in (tables, MimicMeds(list(demo.glob("*.parquet"))))
    )
    order = ["person", "time", "variable", "value"]
    assert len(from_tables) > 500
    pd.testing.assert_frame_equal(
        *(  # MEDS keeps one of two identical rows
            events.drop_duplicates().sort_values(order, ignore_index=True)
            for events in (from_tables, from_meds)
        )
    )


def test_mimics_tables_give_each_stay_its_attributes(release):
    people = "SUBJECT_ID,GENDER,DOB\n1,F,2060-01-20 00:00:00\n2,M,1830-01-01 00:00:00\n3,F,\n"
    admissions = "HADM_ID,ADMISSION_TYPE,HOSPITAL_EXPIRE_FLAG\n7,URGENT,0\n8,ELECTIVE,1\n"
    lines = zip(STAYS.splitlines(), ["HADM_ID", 7, 8, 8, 7], strict=True)
    stays = "".join(f"{line},{admission}\n" for line, admission in lines)
    tables = {"PATIENTS.csv": people, "ADMISSIONS.csv": admissions, "ICUSTAYS.csv": stays}
    write(Path(release), tables)
    statics = make("mimic3", path=release, variables=None, statics=True).load().statics
    assert statics[["age", "sex", "died"]].to_dict("index") == {
        "11": {"age": 69, "sex": "F", "died": 0},
        "12": {"age": 70, "sex": "F", "died": 1},
        "21": {"age": 91, "sex": "M", "died": 1},
    }


def test_the_meds_demo_has_the_deaths_of_mimics_own_tables(data_root):
    folder = data_root / "mimic-iv-demo"
    stays = pd.read_csv(folder / "icu/icustays.csv.gz").sort_values(["subject_id", "intime"])
    stays = stays.merge(pd.read_csv(folder / "hosp/admissions.csv.gz"), on="hadm_id", how="left")
    statics = make("mimic4", statics=True).load().statics
    assert statics["died"].tolist() == stays["hospital_expire_flag"].tolist()
    assert statics["unit"].tolist() == stays["first_careunit"].tolist()
