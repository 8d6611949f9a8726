import numpy as np
import pandas as pd
import pytest
from scipy import special

from riskdiff import InputError
from riskdiff.columns.error_laws import ErrorLaw
from riskdiff.columns.schema import Column, Schema
from riskdiff.data.error_model import ErrorModel
from riskdiff.tables.table_codec import TableCodec

RNG = np.random.default_rng(0)
TRUTH = RNG.lognormal(3, 0.7, 400)
COUNTS, SEEN = RNG.poisson(TRUTH), (TRUTH * RNG.normal(1, 0.1, 400)).round(2)
SIZES = RNG.uniform(1, 3, 400)

DERIVED = {
    "counts": (COUNTS, COUNTS**0.5),
    "rounded counts over a background": (COUNTS - 20, (COUNTS**0.5).round(1)),
    "a few counts": (COUNTS[:25], COUNTS[:25] ** 0.5),
    "Gehrels": (COUNTS, 1 + (COUNTS + 0.75) ** 0.5),
    "a percentage": (SEEN, (0.1 * SEEN).round(2)),
    "two percentages": (SEEN, RNG.choice([0.05, 0.1], 400) * SEEN),
    "a percentage and a floor": (SEEN, 0.5 + 0.05 * SEEN),
    "magnitudes": (np.log(SEEN), 1 / SEEN),
}
OTHERS = {
    "one error": (SEEN, np.full(400, 2.0)),
    "random errors": (SEEN, SIZES),
    "coarse random errors": (SEEN + 100, (2 * SIZES).round()),
    "errors that grow with the truth": (SEEN, 0.1 * TRUTH),
    "errors of several exposures": (COUNTS, (COUNTS * SIZES) ** 0.5),
}


def arranged(values, errors, **stated):
    table = pd.DataFrame({"x": values, "x_err": errors})
    return ErrorModel().arrange(table, Schema((Column("x", **stated),)))


@pytest.mark.parametrize("case", DERIVED)
def test_errors_that_follow_from_the_value_are_found_and_named(case):
    with pytest.warns(UserWarning, match="errors of 'x' follow from the values"):
        assert arranged(*DERIVED[case])[1].columns[0].risk_from_value


@pytest.mark.parametrize("case", OTHERS)
def test_other_errors_stand(case):
    assert not arranged(*OTHERS[case])[1].columns[0].risk_from_value


def test_the_schema_has_the_last_word(tmp_path):
    for stated, case in ((False, DERIVED["counts"]), (True, OTHERS["errors of several exposures"])):
        frame, schema = arranged(*case, risk_from_value=stated)
        schema.write(tmp_path / "schema.yaml")
        codec = TableCodec.fit(frame, Schema.read(tmp_path / "schema.yaml"))
        assert (codec.coders["x"].scale.law is not None) == stated
    with pytest.raises(InputError, match="risk_from_value, but no risk"):
        ErrorModel().arrange(frame[["x"]], Schema((Column("x", risk_from_value=True),)))


@pytest.mark.filterwarnings("ignore:The errors of")
def test_a_count_has_the_moments_of_its_poisson_likelihood():
    """In u = 2√λ, the likelihood of N has the mean 2Γ(N + 1)/Γ(N + ½), and a width near 1."""
    counts = np.r_[np.arange(12), RNG.poisson(3, 300)]
    frame, schema = arranged(counts, counts**0.5)
    codec = TableCodec.from_state(TableCodec.fit(frame, schema).state())
    scale, (x, risk) = codec.coders["x"].scale, codec.encode(frame[:12])
    mean = 2 * np.exp(special.gammaln(counts[:12] + 1) - special.gammaln(counts[:12] + 0.5))
    assert 2 * scale.invert(x[:, 0].numpy()) ** 0.5 == pytest.approx(mean, abs=0.13)
    assert risk[:, 0].numpy() * scale.spread == pytest.approx(1, abs=0.01)
    assert scale.support[0] == 0 and codec.layout.dependent_risks == (0,)


def test_the_warp_of_a_percentage_is_the_logarithm_and_can_be_undone():
    values = np.geomspace(1e-3, 1e6, 500)
    law = ErrorLaw.fit(values, 0.1 * values)
    assert law.warp(values) == pytest.approx(10 * np.log(values / 1e-3), rel=0.02, abs=0.2)
    wider = np.r_[-1, values, 1e7]
    assert law.unwarp(law.warp(wider)) == pytest.approx(wider)
