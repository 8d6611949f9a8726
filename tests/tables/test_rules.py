"""Rules are kept outside the networks, so they hold even in a model that has learnt nothing."""

import numpy as np
import pandas as pd
import pytest
import yaml

import riskdiff
from riskdiff.cli import main
from riskdiff.columns.atoms import find_atoms
from riskdiff.tables.structured import StructuredCodec

pytestmark = pytest.mark.usefixtures("without_reports")
UNTRAINED = ["trainer.max_steps=5", "method.mixture_steps=5", "backbone.width=16"]


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(0), 600
    town = rng.integers(0, 20, n)
    start = pd.Series(rng.choice(pd.bdate_range("2019-01-01", "2023-12-31"), n))
    net, tax = rng.lognormal(5, 0.6, n).round(2), rng.normal(0, 60, n).round(2)
    test = rng.choice(["ph", "platelets"], n)
    return pd.DataFrame(
        {
            "town": [f"t{t}" for t in town],
            "region": [f"r{t % 4}" for t in town],
            "start": start,
            "end": start + pd.to_timedelta(rng.geometric(0.2, n) - 1, "D"),
            "net": net,
            "tax": tax,
            "gross": (net + tax).round(2),
            "loan": 500 * rng.integers(-200, 200, n),
            "test": test,
            "result": np.where(test == "ph", rng.normal(7.4, 0.05, n), rng.normal(2e5, 3e4, n)),
        }
    )


@pytest.fixture(scope="module")
def model(table):
    return riskdiff.fit(table, overrides=UNTRAINED)


def found(frame):
    return {str(rule) for rule in StructuredCodec.fit(frame).rules}


def assert_rules_hold(rows, within=1e-9):
    assert (rows.region.str[1:].astype(int) == rows.town.str[1:].astype(int) % 4).all()
    assert (rows.start.dt.day_of_week < 5).all() and (rows.start <= rows.end).all()
    assert np.allclose(rows.net + rows.tax, rows.gross, rtol=0, atol=within)
    assert (rows.loan % 500 == 0).all()
    assert rows.result[rows.test == "ph"].between(7, 8).all()


def test_each_rule_is_found_and_no_other(table):
    assert found(table) == {
        "region is fixed by town",
        "start falls on Mon, Tue, Wed, Thu, Fri",
        "start ≤ end",
        "gross = net + tax",
        "loan comes in steps of 500",
        "result has a scale for each test",
        "test is fixed by result",
    }


def test_one_exception_or_too_few_rows_make_no_rule(table):
    assert not found(table.drop(columns=["test", "result"]).head(11))
    broken = table.copy()
    broken.loc[5, ["gross", "loan", "region"]] = [1.0, 7, "r9"]
    lost = {"region is fixed by town", "gross = net + tax", "loan comes in steps of 500"}
    assert found(table) - found(broken) == lost


@pytest.mark.parametrize("given", [{}, {"gross": 200.5}, {"region": "r2", "net": (100, 120)}])
def test_samples_keep_them(model, given):
    assert_rules_hold(model.sample(300, given))


@pytest.mark.filterwarnings("ignore:These draws")
def test_draws_keep_them(model, table):
    seen = table.mask(np.random.default_rng(1).random(table.shape) < 0.3).head(150)
    seen[["test", "result"]] = table[["test"]].assign(result=np.nan)
    assert_rules_hold(model.denoise(seen, draws=2))


def test_a_cell_that_a_rule_fixes_has_no_error(model, table):
    filled = model.denoise(table.head(20).assign(tax=np.nan, region=None))
    assert filled.tax.tolist() == table.tax.head(20).tolist() and not filled.tax_err.any()
    assert filled.region.tolist() == table.region.head(20).tolist()


def test_a_rule_yields_to_measurements_and_such_rows_are_counted(model, table):
    seen = table.head(10).assign(gross_err=0.01)
    seen.loc[:2, "gross"] += 50
    with pytest.warns(UserWarning, match="3 of 10 rows break a rule"):
        assert model.denoise(seen).gross.tolist() == pytest.approx(seen.gross.tolist(), abs=0.05)


def test_fit_prints_them_and_the_schema_adds_and_drops(table, tmp_path, capsys):
    table.to_csv(data := tmp_path / "table.csv", index=False)
    rules = [{"step": "loan", "of": 500, "use": False}, {"order": ["tax", "net"]}]
    (schema := tmp_path / "schema.yaml").write_text(yaml.safe_dump({"rules": rules}))
    out = tmp_path / "model"
    assert not main(["fit", str(data), "--schema", str(schema), "--out", str(out), *UNTRAINED])
    said = "".join(capsys.readouterr())
    assert "gross = net + tax" in said and "Some rows break the schema's rule: tax ≤ net" in said
    rows = riskdiff.load(out).sample(300)
    assert (rows.tax <= rows.net).all() and (rows.loan % 500).any()


@pytest.mark.parametrize(
    ("rule", "cause"),
    [({"order": ["town", "net"]}, "cannot apply"), ({"step": "loan"}, "must have the form")],
)
def test_a_rule_that_cannot_be_used_is_refused(table, tmp_path, rule, cause):
    (schema := tmp_path / "schema.yaml").write_text(yaml.safe_dump({"rules": [rule]}))
    with pytest.raises(riskdiff.InputError, match=cause):
        riskdiff.fit(table, schema=schema, dry_run=True)


def test_an_atom_keeps_the_digits_of_the_table():
    knots = np.random.default_rng(0).integers(0, 9, 300) * 1.15078
    codec = StructuredCodec.fit(frame := pd.DataFrame({"wind": knots}))
    assert codec.decode(codec.encode(frame).x).equals(frame)


def test_atoms_are_values_that_recur_far_more_than_their_neighbours():
    rng = np.random.default_rng(0)
    smooth = rng.normal(50, 10, 5000).round(1)
    assert not len(find_atoms(smooth, whole=False)[0])
    atoms, discrete = find_atoms(np.append(smooth.clip(max=70), [40.0] * 300), whole=False)
    assert atoms.tolist() == [40, 70] and not discrete
    atoms, discrete = find_atoms(rng.binomial(6, 0.5, 5000).astype(float), whole=True)
    assert atoms.tolist() == list(range(7)) and discrete


@pytest.mark.parametrize(("truly", "rules"), [(True, {"a < b"}), (False, set())])
def test_noisy_rows_refute_an_order_only_if_noise_cannot_explain_them(truly, rules):
    rng, risk = np.random.default_rng(0), np.repeat([0, 0.3], [400, 1600])
    a, apart = rng.standard_normal(2000), rng.normal(0.5, 0.8, 2000)
    b = a + np.where(truly | (risk == 0), abs(apart) + 0.01, apart)
    seen = np.array([a, b]) + risk * rng.standard_normal((2, 2000))
    frame = pd.DataFrame({"a": seen[0], "b": seen[1]}).round(3).assign(a_err=risk, b_err=risk)
    assert found(frame) == rules
    assert not found(frame.iloc[320:])  # Eighty exact rows are too few to speak for the rest.


def test_noisy_rows_refute_the_other_rules_too(table):
    rng, frame = np.random.default_rng(0), table[["net", "tax", "gross", "loan"]].astype(float)
    frame.loc[300:, ["gross", "loan"]] += rng.uniform(0, 400, (300, 2)).round()
    risk = np.repeat([0, 2.0], 300)
    assert found(frame.assign(gross_err=risk, loan_err=risk)) == {"tax < gross"}


def test_estimates_keep_them(model, table):
    seen = table.mask(np.random.default_rng(1).random(table.shape) < 0.4).head(100)
    got = model.denoise(seen.assign(test=table.test, result=table.result, loan=table.loan))
    assert_rules_hold(got, within=1e-4)  # Each mean is written with five decimals.


@pytest.mark.filterwarnings("ignore:These draws")
def test_a_timestamp_keeps_its_time_of_day():
    rng = np.random.default_rng(0)
    days = pd.Series(rng.choice(pd.bdate_range("2023-01-01", "2023-12-31"), 400))
    start = days + pd.to_timedelta(rng.integers(8 * 3600, 12 * 3600, 400), "s")
    end = start + pd.to_timedelta(rng.integers(600, 3600, 400), "s")
    frame = pd.DataFrame({"start": start, "end": end, "size": rng.random(400)})
    model = riskdiff.fit(frame, overrides=UNTRAINED)
    hidden = frame.head(50).assign(start=pd.NaT, end=frame.end.where(frame.index < 25))
    for rows in (model.sample(300), model.denoise(hidden, draws=2), model.denoise(hidden)):
        assert rows.start.dt.hour.between(7, 12).all() and (rows.start.dt.day_of_week < 5).all()
        assert (rows.end - rows.start).dt.total_seconds().between(0, 3 * 3600).all()
