import numpy as np
import pandas as pd
import pytest

from riskdiff import InputError
from riskdiff.columns import risks
from riskdiff.columns.recognition import infer_schema
from riskdiff.columns.schema import Schema
from riskdiff.tables.summary import summarise
from riskdiff.tables.table_codec import TableCodec

N = 120
RNG = np.random.default_rng(0)
X = RNG.normal(size=N)
SCATTERED = RNG.choice(100_000, N, replace=False)


def cycle(*values):
    return [values[i % len(values)] for i in range(N)]


def kind(name, values):
    return infer_schema(pd.DataFrame({name: values, "x": X})).columns[0].kind


@pytest.fixture
def schema(tmp_path):
    def read(text):
        (tmp_path / "schema.yaml").write_text(text)
        return Schema.read(tmp_path / "schema.yaml")

    return read


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("a", cycle("1.5", "2", "NA"), "real"),
        ("a", cycle("5455.00", "12.00", ""), "integer"),
        ("a", cycle(1.0, 2.0, np.nan), "integer"),
        ("uric_acid", SCATTERED, "integer"),
        ("a", cycle("TRUE", "false", ""), "boolean"),
        ("a", cycle("yes", "no"), "boolean"),
        ("a", cycle("NA", "EU", "None"), "category"),
        ("a", cycle("007", "010", "120"), "category"),
        ("a", cycle("2024-01-31", "2023-12-01"), "date"),
        ("a", cycle("31/01/2024", "01/12/2023"), "date"),
        ("a", cycle("31/01/24", "01/12/23"), "date"),
        ("a", cycle("", "NA"), "ignore"),
        ("a", np.arange(N) + 1, "ignore"),
        ("patient_id", SCATTERED // 2000, "ignore"),
        ("CASEID", SCATTERED // 10, "ignore"),
        ("record no", SCATTERED, "ignore"),
        ("a", [f"K{i}" for i in SCATTERED], "ignore"),
        ("a", [f"seen again on ward {i % 30} today" for i in range(N)], "ignore"),
    ],
)
def test_kinds(name, values, expected):
    assert kind(name, values) == expected


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([*map(str, X[1:]), "1.2.3"], "row 119, column 'a': '1.2.3' is not a plain number"),
        ([*map(str, X[1:]), "<0.1"], "'<0.1' is not a plain number"),
        ([f"{x:.1f} kg" for x in X], "kg' is not a plain number"),
        ([f"{'$€'[int(x > 1)]}{x:.2f}" for x in abs(X)], "is not a plain number"),
        ([*X[1:], np.inf], "row 119, column 'a': 'inf' is infinite"),
        (cycle("01/02/2024", "03/04/2024"), "could be %d/%m/%Y or %m/%d/%Y.*date_format"),
    ],
)
def test_numbers_and_dates_never_turn_into_categories_silently(values, message):
    with pytest.raises(InputError, match=message):
        kind("a", values)


def test_a_table_of_ids_alone_is_refused():
    with pytest.raises(InputError, match="No column is left"):
        infer_schema(pd.DataFrame({"id": range(N)}))


def test_every_source_of_risk(schema):
    frame = pd.DataFrame({"a": X, "a_err": 0.1, "b": X, "b_err1": 0.3, "b_err2": -0.1})
    frame = risks.attach(frame.assign(c=X, sigma=0.4, d=X), pd.DataFrame({"d": [0.5] * N}))
    codec = TableCodec.fit(frame, schema("columns: {c: {risk: sigma}}"))
    found = {name: risk[0] for name, (_, risk) in codec.read(frame).items()}
    assert found == pytest.approx({"a": 0.1, "b": 0.2, "c": 0.4, "d": 0.5})


def test_a_risk_frame_is_matched_by_its_index():
    frame = pd.DataFrame({"a": [1.0, 2.0]}, index=["p", "q"])
    risk = pd.DataFrame({"a": [0.2, 0.1]}, index=["q", "p"])
    assert list(risks.attach(frame, risk)["a_err"]) == [0.1, 0.2]


@pytest.mark.parametrize(
    ("extra", "risk", "message"),
    [
        ({"a_err": [*[0.1] * (N - 1), -0.1]}, None, "row 119, column 'a_err': '-0.1' is negative"),
        ({"a_err": np.inf}, None, "row 0, column 'a_err': 'inf' is infinite"),
        ({"c": cycle("p", "q"), "c_err": 0.1}, None, "'c', a category"),
        ({}, pd.DataFrame({"b": X}), "`risk` has a column 'b'"),
        ({}, pd.DataFrame({"a": [0.1]}), "index of the table"),
        ({}, np.ones(3), "array of shape"),
        ({"a_err": 0.1}, pd.DataFrame({"a": abs(X)}), "in both"),
    ],
)
def test_bad_risks_are_refused(extra, risk, message):
    with pytest.raises(InputError, match=message):
        TableCodec.fit(risks.attach(pd.DataFrame({"a": X, **extra}), risk))


def test_the_summary_counts_gaps_and_noise_and_notes_each_doubt():
    frame = pd.DataFrame(
        {
            "id": range(N),
            "a": np.where(np.arange(N) % 4, X, np.nan),
            "a_err": cycle(0.1, 0.1, 0.1, np.nan),
            "b": [-999, *X[1:]],
            "b sd": 0.1,
            "c": cycle("North", "north ", "South"),
        }
    )
    columns, notes = summarise(frame, TableCodec.fit(frame))
    assert list(columns.iloc[1]) == ["a", "real", "25%", "50%", "a_err"]
    parts = ["'id'", "exact: 30 in 'a'", "-999 in 'b'", "'North' and 'north '", "data: 'b sd'"]
    for note, part in zip(notes, parts, strict=True):
        assert part in note


def test_a_saved_schema_gives_the_same_columns_and_can_be_edited(tmp_path, schema):
    frame = pd.DataFrame({"no": cycle(1, 2, -999), 7: X, "7_err": 0.1, "é": cycle("1/31/2024")})
    inferred = infer_schema(frame)
    inferred.write(tmp_path / "saved.yaml")
    text = (tmp_path / "saved.yaml").read_text(encoding="utf-8")
    assert infer_schema(frame, schema(text)) == inferred
    edited = schema(text.replace("kind: integer", "kind: category\n    missing: [-999]"))
    assert TableCodec.fit(frame, edited).coders["no"].levels == [1, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("columns: {y: {kind: real}}", "names 'y', which is not in the table. Choose from 'x'"),
        ("columns: {x: {kind: float}}", "must be one of real"),
        ("columns: {x: {type: real}}", "keys from kind"),
        ("columns: [", "Cannot use the schema"),
        ("format: 4\ncolumns: {}", "Upgrade"),
    ],
)
def test_mistakes_in_a_schema(schema, text, message):
    with pytest.raises(InputError, match=message):
        infer_schema(pd.DataFrame({"x": X}), schema(text))
