import numpy as np
import pandas as pd
import pytest

from riskdiff.errors import InputError
from riskdiff.inference.regression import Regression

LEVELS = {"y": None, "x": None, "dose (mg)": None, "site": ["b", "a"]}


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    x, site = rng.uniform(1, 3, 50), rng.choice(["a", "b"], 50)
    y = 1 + 2 * x + (site == "a") * (3 - x)
    return pd.DataFrame({"y": y, "x": x, "dose (mg)": np.exp(x), "site": site})


@pytest.mark.parametrize(
    ("formula", "coefficients"),
    [
        ("y ~ x * site", {"Intercept": 1, "x": 2, "site[T.a]": 3, "x:site[T.a]": -1}),
        ("y ~ 0 + site + site:x", {"site[b]": 1, "site[a]": 4, "site[b]:x": 2, "site[a]:x": 1}),
        ("log(`dose (mg)`) ~ x + I(x**2)", {"Intercept": 0, "x": 1, "I(x ** 2)": 0}),
    ],
)
def test_terms_are_coded_as_in_r(rows, formula, coefficients):
    found = Regression(formula, LEVELS)(rows)
    assert found == pytest.approx(coefficients | {"scatter": 0}, abs=1e-8)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ open('{}', 'w')", "A term is a column"),
        ("y ~ log(open('{}', 'w'))", "A term is a column"),
        ("y ~ z", "no column here"),
        ("y + x", "Cannot read"),
        ("y ~ (x", "Cannot read"),
        ("y + x ~ site", "one outcome"),
        ("site ~ x", "is a category"),
        ("y ~ log(site)", "is a category"),
    ],
)
def test_a_bad_formula_is_refused_and_never_run(formula, message, tmp_path):
    with pytest.raises(InputError, match=message):
        Regression(formula.format(tmp_path / "ran"), LEVELS)
    assert not (tmp_path / "ran").exists()


def test_terms_that_follow_from_each_other_are_refused(rows):
    regression = Regression("y ~ x + log(`dose (mg)`)", LEVELS)
    with pytest.raises(InputError, match="cannot be told apart"):
        regression.check(pd.DataFrame([regression(rows)]))
