"""A question that does not apply stays empty, and a follow-up tells about its gate."""

import numpy as np
import pandas as pd
import pytest

import riskdiff
from riskdiff.columns.schema import Schema
from riskdiff.inference.quantities import Quantities, as_table
from riskdiff.tables.structured import StructuredCodec

UNTRAINED = ["trainer.max_steps=5", "method.mixture_steps=5", "backbone.width=16"]
pytestmark = [
    pytest.mark.filterwarnings("ignore:These draws"),
    pytest.mark.usefixtures("without_reports"),
]


@pytest.fixture(scope="module")
def survey():
    rng, n = np.random.default_rng(0), 1500
    age, smokes = (
        rng.integers(5, 85, n),
        rng.choice(["daily", "never", "some"], n, p=[0.2, 0.6, 0.2]),
    )
    frame = pd.DataFrame({"age": age, "smokes": smokes, "a_day": 1 + rng.poisson(9, n)})
    frame["a_day"] = frame.a_day.where((smokes != "never") & (rng.random(n) > 0.25))
    frame["works"] = pd.Series(rng.choice(["yes", "no"], n)).where(age >= 18)
    frame["pay"] = pd.Series(rng.lognormal(3, 0.4, n).round(2)).where(frame.works == "yes")
    return frame.assign(smokes=frame.smokes.mask(rng.random(n) < 0.15))


@pytest.fixture(scope="module")
def model(survey):
    return riskdiff.fit(survey, overrides=UNTRAINED)


def found(frame, *rules):
    return {
        str(r) for r in StructuredCodec.fit(frame, Schema(rules=rules)).rules if r.key == "asked"
    }


def test_gates_are_found_and_can_be_stated_or_dropped(survey):
    assert found(survey) == {
        "a_day is empty unless smokes is daily or some",
        "works is empty unless age is at least 18",
        "pay is empty unless works is yes",
    }
    rules = StructuredCodec.fit(survey).schema.rules
    assert not found(survey, *({**rule, "use": False} for rule in rules))
    assert not found(survey.head(25)) and found(survey.head(25), *rules) == found(survey)


def test_gaps_that_only_grow_more_likely_have_no_gate(survey):
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((2, len(survey)))
    fading = np.where(survey.age + 8 * rng.standard_normal(len(survey)) < 40, y, np.nan)
    assert not found(survey[["age"]].assign(x=x, fading=fading, cut=np.where(x < 0.5, y, np.nan)))


@pytest.mark.parametrize("how", ["samples", "draws", "estimates"])
def test_exactly_the_questions_that_apply_are_filled(model, survey, how):
    draws = 2 if how == "draws" else None
    rows = model.sample(300) if how == "samples" else model.denoise(survey.head(300), draws=draws)
    assert rows.a_day.notna().equals(rows.smokes != "never")
    assert rows.works.notna().equals(rows.age >= 18)
    assert rows.pay.notna().equals(rows.works == "yes")


def test_a_gate_follows_bayes_rule(model, survey):
    rows = survey[survey.smokes.isna()]
    never = model.denoise(rows, draws=8).eval("smokes == 'never'")
    answered = np.tile(rows.a_day.notna(), 8)
    assert not never[answered].any()
    assert never[~answered].mean() == pytest.approx(0.6 / (0.6 + 0.4 * 0.25), abs=0.04)


def test_a_given_answer_opens_its_gate(model):
    rows = model.sample(100, {"pay": (15, 25)})
    assert (rows.works == "yes").all() and (rows.age >= 18).all() and rows.pay.notna().all()


def test_metrics_get_complete_rows_and_summaries_only_those_that_are_asked(survey):
    codec = StructuredCodec.fit(survey)
    x = codec.encode(survey).x
    assert codec.decode(x).notna().all(axis=None)
    found = Quantities(codec, formula="pay ~ age")(as_table(codec, codec.decode_values(x)))
    assert found["", "mean(pay)"] == pytest.approx(survey.pay.mean())
    assert found["", "share(works=yes)"] == pytest.approx((survey.works.dropna() == "yes").mean())
    assert found["", "corr(age, pay)"] == pytest.approx(survey.age.corr(survey.pay))
