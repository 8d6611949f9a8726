"""Formulas are found, stated and kept. The model has learnt nothing, so its draws are far off."""

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

import riskdiff
from riskdiff.columns.schema import Schema
from riskdiff.tables.structured import StructuredCodec

UNTRAINED = ["trainer.max_steps=5", "method.mixture_steps=5", "backbone.width=16"]
ROWS = 500
pytestmark = [
    pytest.mark.filterwarnings("ignore:These draws"),
    pytest.mark.usefixtures("without_reports"),
]


def years(born, died):
    born, died = born.dt, died.dt
    return died.year - born.year - (died.month * 100 + died.day < born.month * 100 + born.day)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    height = rng.normal(170, 9.5, ROWS).round(1)
    weight = (rng.lognormal(3.26, 0.17, ROWS) * (height / 100) ** 2).round(1)
    died = pd.Timestamp("2000") + pd.to_timedelta(pd.Series(rng.integers(0, 8700, ROWS)), "D")
    born = died - pd.to_timedelta(rng.integers(7000, 36000, ROWS), "D")
    price, count = rng.lognormal(3, 1, ROWS).round(2), rng.integers(1, 9, ROWS)
    net = (price * count).round(2)
    shares = dict(zip("abc", (100 * rng.dirichlet([9, 5, 2], ROWS)).round(1).T, strict=True))
    columns = {"height": height, "weight": weight, "bmi": (weight / (height / 100) ** 2).round(1)}
    columns |= {"born": born, "died": died, "age": years(born, died), **shares}
    columns |= {"price": price, "count": count, "net": net, "tax": (0.19 * net).round(2)}
    return pd.DataFrame(columns).eval("gross = net + tax").round({"gross": 2})


def with_gaps(table, share):
    return table.mask(np.random.default_rng(1).random(table.shape) < share)


@pytest.fixture(scope="module")
def model(table, tmp_path_factory):
    riskdiff.fit(with_gaps(table, 0.1), overrides=UNTRAINED).save(
        to := tmp_path_factory.mktemp("m")
    )
    return riskdiff.load(to)


def formulas(frame, *rules):
    found = StructuredCodec.fit(frame, Schema(rules=rules)).rules
    return {str(rule) for rule in found if rule.key == "formula"}


def kept(rows):
    return pd.DataFrame(
        {
            "bmi": abs(rows.bmi - rows.weight / (rows.height / 100) ** 2) < 0.0501,
            "age": rows.age == years(rows.born, rows.died),
            "shares": abs(rows.a + rows.b + rows.c - 100) < 0.1501,
            "net": abs(rows.net - rows.price * rows["count"]) < 0.00501,
            "tax": abs(rows.tax - 0.19 * rows.net) < 0.00501,
            "gross": abs(rows.gross - rows.net - rows.tax) < 0.00501,
        }
    ).mean()


def test_each_formula_is_found_among_gaps_and_no_other(table):
    assert formulas(with_gaps(table, 0.2)) == {
        "bmi = 10000 * weight / height ** 2",
        "age = floor(years(born, died))",
        "c = 100 - a - b, up to rounding",
        "net = price * count",
        "tax = 0.19 * net",
        "gross = net + tax",
    }


def significant(values):
    return values.map("{:.4g}".format).astype(float)


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda t: t[["height"]].assign(y=(t.height / 2.54).round(2)), "y = height / 2.54"),
        (lambda t: t[["a"]].assign(y=(1.8 * t.a + 32).round(1)), "y = 1.8 * a + 32"),
        (lambda t: t[["a", "b"]].assign(y=((t.a + t.b) / 2).round(1)), "y = 0.5 * (a + b)"),
        (lambda t: t[["net"]].assign(y=np.sqrt(t.net).round(3)), "y = net ** 0.5"),
        (lambda t: (t[["a", "b"]] - 40).eval("y = -a * b").round(2), "y = -a * b"),
        (lambda t: t[["a", "b"]].astype("float32").eval("y = a / b"), "y = a / b"),
        (
            lambda t: t[["net", "a"]].mul([np.e, np.e]).eval("y = net / a").apply(significant),
            "y = net / a, up to rounding",
        ),
        (
            lambda t: t[["born", "died"]].assign(y=(t.died - t.born).dt.days + 1),
            "y = died - born + 1",
        ),
        (lambda t: t[["born"]].assign(y=t.born.dt.year), "y = year(born)"),
        (
            lambda t: t[["born"]].assign(y=years(t.born, pd.Series([t.born.max()] * ROWS))),
            "y = floor(years(born, date(",
        ),
    ],
)
def test_other_forms_are_found(table, make, expected):
    (found,) = formulas(make(table))
    assert found == expected or (found.startswith(expected) and expected.endswith("("))


def test_a_close_relation_or_one_wrong_row_is_no_formula(table):
    body = table[["height", "weight", "bmi"]]
    noise = np.random.default_rng(0).normal(0, 0.2, ROWS)
    assert not formulas(body.assign(bmi=(body.bmi + noise).round(1)))
    assert not formulas(body.assign(bmi=body.bmi + (body.index == 7)))


@pytest.mark.parametrize("given", [{}, {"bmi": 24.0, "age": 70}, {"weight": (80, 85)}])
def test_samples_keep_them_in_their_own_precision(model, given):
    rows = model.sample(200, given)
    assert (kept(rows) == 1).all()
    assert rows.price.equals(rows.price.round(2)) and rows.height.equals(rows.height.round(1))


@pytest.mark.parametrize("draws", [3, None])
def test_draws_and_estimates_keep_them_whichever_columns_are_missing(model, table, draws):
    seen = with_gaps(table, 0.3).head(100)
    got = model.denoise(seen, draws=draws)
    assert (kept(got) == 1).all()
    assert got.head(100)[seen.columns].where(seen.notna()).astype(seen.dtypes).equals(seen)


def test_a_missing_input_covers_the_range_that_rounding_leaves(model, table):
    seen = table.head(1).assign(born=pd.NaT, price=np.nan)
    born = model.denoise(seen, draws=400).born
    assert 330 < (born.max() - born.min()).days < 366
    assert abs(born.mean() - (born.min() + (born.max() - born.min()) / 2)).days < 25
    got = model.denoise(seen)
    assert got.price[0] == table.price[0] and got.price_err[0] == 0 and got.born_err[0] > 50


def test_an_exact_result_tells_about_a_noisy_input(model, table):
    seen = table.head(50).assign(weight=table.weight + 4, weight_err=5.0)
    assert abs(model.denoise(seen).weight - table.weight.head(50)).max() < 0.25


def test_a_stated_formula_may_use_functions_levels_and_any_name(table, tmp_path):
    def score(rows):
        return np.log(rows["net (€)"] + 1) * np.where(rows.sex == "F", 8, 10) + rows.a**2 / 100

    frame = table[["a"]].assign(**{"net (€)": table.net, "sex": ["F", "M"] * (ROWS // 2)})
    frame["score"] = score(frame).round(1)
    rule = {"formula": "score", "is": "log(`net (€)` + 1) * where(sex == 'F', 8, 10) + a^2 / 100"}
    (schema := tmp_path / "schema.yaml").write_text(yaml.safe_dump({"rules": [rule]}))
    model = riskdiff.fit(frame, schema=schema, overrides=UNTRAINED)
    for rows in (model.sample(200), model.denoise(frame.head(50).assign(a=np.nan), draws=2)):
        assert abs(rows.score - score(rows)).max() < 0.0501


def test_a_found_formula_can_be_passed_back_or_dropped(table):
    frame = table[["a", "b", "c", "net", "tax", "gross"]]
    rules = StructuredCodec.fit(frame).schema.rules
    assert formulas(frame, *rules) == formulas(frame)
    released = {"sum": "gross", "plus": ["net", "tax"], "use": False}
    assert formulas(frame) - formulas(frame, released) == {"gross = net + tax"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("weight.sum()", "only columns|functions must be"),
        ("open('made', 'w')", "functions must be"),
        ("[weight for weight in height]", "only columns"),
        ("weight +", "invalid syntax"),
        ("sqrt(weight, height)", "arguments"),
        ("weight * 'a'", "arguments"),
        ("wieght", "not modelled. Choose from 'weight'"),
        ("bmi + 1", "from other columns"),
    ],
)
def test_a_formula_is_only_arithmetic(table, text, cause):
    with pytest.raises(riskdiff.InputError, match=cause):
        formulas(table[["height", "weight", "bmi"]], {"formula": "bmi", "is": text})


def test_a_released_sum_is_still_kept(table):
    state = StructuredCodec.fit(frame := table[["net", "tax", "gross"]]).state()
    fields = {"total": "gross", "plus": ["net", "tax"], "minus": [], "constant": 0, "decimals": 2}
    codec = StructuredCodec.from_state(state | {"rules": [["sum", fields]], "differences": []})
    rows = codec.decode(codec.encode(frame).x + 0.1 * torch.randn(ROWS, 3))
    assert np.allclose(rows.gross, rows.net + rows.tax, rtol=0, atol=1e-9)
