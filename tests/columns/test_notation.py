"""Errors and limits as people write them, up to the values and risks that a model is given."""

import numpy as np
import pandas as pd
import pytest

import riskdiff
from riskdiff import InputError
from riskdiff.columns.schema import Schema
from riskdiff.data.table import TableData
from riskdiff.series.long_file import read_events, text_variables
from riskdiff.tables.table_codec import TableCodec

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.usefixtures("without_reports"),
]

RNG = np.random.default_rng(0)
X, Y = RNG.normal(50, 15, (2, 40)).round(1)
E = RNG.choice([0.2, 0.5], 40)
XD = ["method=xd", "method.max_components=1", "method.iterations=2"]


def understood(frame, **options):
    data = TableData(frame=frame, validation=0, reference=0, **options)
    codec = TableCodec.from_state(data.codec.state())
    return codec, codec.read(frame), " ".join(data.notes)


def schema_file(folder, columns):
    (folder / "schema.yaml").write_text(f"columns: {columns}")
    return folder / "schema.yaml"


@pytest.mark.parametrize(
    ("cell", "value", "up", "down"),
    [
        ("5.0 ± 0.3", 5, 0.3, 0.3),
        ("−5.0\u00a0±\u00a00.3", -5, 0.3, 0.3),
        ("5 +/- .3", 5, 0.3, 0.3),
        ("5.0+-0.3", 5, 0.3, 0.3),
        ("5.0 (±0.3)", 5, 0.3, 0.3),
        (r"$5.0 \pm 0.3$", 5, 0.3, 0.3),
        ("-5.0 ± 10%", -5, 0.5, 0.5),
        ("5.0e-1 ± 3e-2", 0.5, 0.03, 0.03),
        ("5.0 ± 3e-2", 5, 0.03, 0.03),
        ("(5.0 ± 0.3)e2", 500, 30, 30),
        ("(5.0 ± 0.3) × 10^-1", 0.5, 0.03, 0.03),
        ("5.0 +0.3 -0.2", 5, 0.3, 0.2),
        ("5.0 (+0.3/−0.2)", 5, 0.3, 0.2),
        ("5.0^{+0.3}_{-0.2}", 5, 0.3, 0.2),
        ("$5.0_{-0.2}^{+0.3}$", 5, 0.3, 0.2),
        ("5.012(34)", 5.012, 0.034, 0.034),
    ],
)
def test_a_cell_holds_a_value_and_its_error(cell, value, up, down):
    _, read, _ = understood(pd.DataFrame({"x": [cell, "<3", None, *map(str, X[3:])], "y": Y}))
    assert list(read) == ["x", "y"] and read["x"][0][0] == pytest.approx(value)
    details = read.details["x"]
    assert (details.up[0], details.down[0]) == pytest.approx((up, down))
    assert details.side[1] == 1 and not read["x"][1][3:].any()
    np.testing.assert_array_equal(read["x"][0][2:], [np.nan, *X[3:]])


def test_written_errors_go_through_fit_and_denoise(recwarn):
    written = pd.DataFrame({"x": [f"{x} ± {e}" for x, e in zip(X, E, strict=True)], "y": Y})
    apart = pd.DataFrame({"x": X, "y": Y, "x_err": E})
    model = riskdiff.fit(written, overrides=XD)
    pd.testing.assert_frame_equal(model.denoise(written), model.denoise(apart))
    assert model.sample(3).equals(riskdiff.fit(apart, overrides=XD).sample(3))
    assert not [each for each in recwarn if "taken as exact" in str(each.message)]


@pytest.mark.parametrize(
    ("more", "said"),
    [({"x": "5.0 ± 0.3 kg"}, "row 0, column 'x'.*not a value with"), ({"e_x": E}, "Keep one")],
)
def test_a_doubtful_written_error_is_refused(more, said):
    with pytest.raises(InputError, match=said):
        understood(pd.DataFrame({"x": "5.0 ± 0.3", "y": Y} | more))


@pytest.mark.parametrize("cell", ["1.204,5 ± 0,25", "1204,5 +0,25 -0,25", "1 204,5±0,25"])
def test_written_errors_with_decimal_commas(tmp_path, cell):
    rows = [f"{cell};1", "1200 ± 0,5;2"] * 10
    (tmp_path / "t.csv").write_text("\n".join(["x;y", *rows]), encoding="utf-8")
    data = TableData(tmp_path / "t.csv")
    values, risks = data.codec.read(data.frame)["x"]
    assert (list(values[:2]), list(risks[:2])) == ([1204.5, 1200], [0.25, 0.5])


@pytest.mark.parametrize(
    ("name", "errors", "expected"),
    [
        ("x_err", ["5%", "10 %"] * 20, X * np.tile([0.05, 0.1], 20)),
        ("x_err", ["5%", "0.3"] * 20, np.where(np.arange(40) % 2, 0.3, 0.05 * X)),
        ("x_err", [f"±{e}" for e in E], E),
        ("x_error (%)", 10 * E, X * E / 10),
        ("x_err_pct", 10 * E, X * E / 10),
        ("x err %", "5%", X / 20),
        ("x_rel_err", E / 10, X * E / 10),
        ("x_se", E, E),
        ("se_x", E, E),
        ("x std.error", E, E),
    ],
)
def test_errors_in_other_forms(name, errors, expected):
    codec, read, _ = understood(pd.DataFrame({"x": X, "y": Y, name: errors}))
    assert list(codec.coders) == ["x", "y"]
    np.testing.assert_allclose(read["x"][1], expected)


@pytest.mark.parametrize(
    "columns",
    [
        {"x": [f"{x}%" for x in X], "x_err": "0.5%"},
        {"x": [f"{x}%" for x in X], "x_err (%)": 0.5},
        {"x (%)": X, "x_err (%)": 0.5},
        {"x": [f"{x}% ± 0.5%" for x in X]},
    ],
)
def test_the_error_of_a_percentage_is_in_points(columns):
    ((values, risks),) = understood(pd.DataFrame(columns))[1].values()
    assert (values == X).all() and (risks == 0.5).all()


@pytest.mark.parametrize(
    ("owner", "name", "errors", "others"),
    [
        ("effect", "se", E, {}),
        ("effect", "Std. Error", E, {"year": np.arange(40) % 7 + 1990, "beds": (9 * Y).round()}),
        ("effect", "variance", E**2, {"site": ["a", "b"] * 20}),
        ("yi", "vi", E**2, {"dose": Y}),
        ("yi", "sei", E, {"dose": Y}),
        ("TE", "seTE", E, {"dose": Y}),
        ("beta", "SE(beta)", E, {"dose": Y}),
    ],
)
def test_an_error_goes_to_the_only_column_that_can_own_it(owner, name, errors, others, recwarn):
    codec, read, _ = understood(pd.DataFrame({owner: X, name: errors} | others))
    assert list(codec.coders) == [owner, *others]
    np.testing.assert_allclose(read[owner][1], E)
    said = [str(each.message) for each in recwarn]
    assert sum(f"{name!r} is taken for the error" in each for each in said) == (name != "seTE")


@pytest.mark.parametrize(
    "columns",
    [
        {"se": E, "y": Y},
        {"vi": E, "y": Y},
        {"se": E - 0.3},
        {"Se": E},
        {"sd": E},
        {"x_var": E},
        {"x_rel_err": 20 * E},
        {"remark": ["<", ""] * 20},
        {"l_x": ["u", ""] * 20},
    ],
    ids=lambda columns: next(iter(columns)),
)
def test_what_may_be_an_error_or_a_flag_is_named(columns):
    codec, read, notes = understood(pd.DataFrame({"x": X} | columns))
    name = next(iter(columns))
    assert name in codec.coders and not read["x"][1].any()
    assert f"Modelled as data: {name!r}" in notes


def test_a_model_without_errors_does_not_guess_the_owner_of_a_new_column():
    codec, _, _ = understood(pd.DataFrame({"x": X}))
    assert not codec.read(pd.DataFrame({"x": X, "se": E}))["x"][1].any()


@pytest.mark.parametrize(
    ("form", "expected"),
    [("variance", E**0.5), ("percent", X * E / 100), ("fraction", X * E), ("absolute", E)],
)
def test_the_schema_says_what_an_error_column_holds(tmp_path, form, expected):
    frame = pd.DataFrame({"x": X, "y": Y, "spread (%)": E})
    stated = schema_file(tmp_path, f"{{x: {{risk: spread (%), risk_as: {form}}}}}")
    codec, read, _ = understood(frame, schema=stated)
    codec.schema.write(stated)
    for each in (read, TableCodec.fit(frame, Schema.read(stated)).read(frame)):
        np.testing.assert_allclose(each["x"][1], expected)
    # Other errors, such as those that `denoise` writes, are plain.
    np.testing.assert_allclose(codec.read(frame[["x", "y"]].assign(x_err=E))["x"][1], E)
    with pytest.raises(InputError, match="no column as its risk"):
        understood(frame, schema=schema_file(tmp_path, f"{{x: {{risk: 2, risk_as: {form}}}}}"))


@pytest.mark.parametrize(("name", "error"), [("vi", 0.25), ("yi_err_pct", 5), ("yi_err", "5%")])
def test_repeats_pool_errors_of_any_form(name, error):
    frame = pd.DataFrame({"star": np.arange(40) // 2, "yi": X, name: error})
    data = TableData(frame=frame, repeats="star")
    for rows in (frame, data.frame):
        mean, risk = data.codec.read(rows)["yi"]
        np.testing.assert_allclose(risk, (0.5 if name == "vi" else 0.05 * mean) / 2**0.5)


def test_a_gap_among_repeats_comes_from_the_objects_other_rows():
    frame = pd.DataFrame({"star": np.arange(40) // 2, "x": X, "mass": Y[::2].repeat(2)})
    frame["kind"] = np.array(["a", "b"])[frame.star % 2]
    frame["found"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(frame.star**2, "D")
    frame["code"] = pd.Categorical(frame.star % 3)
    frame["count"] = frame.star % 7
    exact = ["mass", "kind", "found", "code", "count"]
    gappy = frame.assign(**{n: frame[n].mask(frame.index % 7 == i) for i, n in enumerate(exact)})
    model = riskdiff.fit(gappy, repeats="star", overrides=XD)
    for result in (model.denoise(gappy), model.denoise(gappy, draws=1)):
        pd.testing.assert_frame_equal(result[exact], frame[exact], check_dtype=False)


@pytest.mark.parametrize("name", ["l_x", "x_lim", "x_qualifier"])
def test_a_column_of_signs_flags_limits(name):
    frame = pd.DataFrame({name: ["<", "", ">=", "~", None] * 8, "x": X, "y": Y})
    codec, read, _ = understood(frame)
    assert list(codec.coders) == ["x", "y"]
    assert list(read.details["x"].side) == [1, 0, -1, 0, 0] * 8


def test_the_readings_of_series_take_the_same_forms():
    events = pd.DataFrame({"id": 1, "time": [0, 1], "variable": "HR"})
    written = events.assign(value=["80 ± 4", "60 ± 10%"])
    for frame in (written, events.assign(value=[80, 60], value_err=["5%", "10%"])):
        read = read_events(frame)
        assert list(read.value) == [80, 60] and list(read.value_err) == pytest.approx([4, 6])
    assert not text_variables(written, lambda *_: True)
