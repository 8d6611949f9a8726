"""How a table states its errors, up to the evidence that a model sees."""

import numpy as np
import pandas as pd
import pytest
import torch

import riskdiff
from riskdiff.columns.schema import Column, Schema
from riskdiff.data.table import TableData
from riskdiff.errors import InputError
from riskdiff.observation.kinds import Correlated, Limits, Lopsided
from riskdiff.tables.table_codec import TableCodec

pytestmark = pytest.mark.usefixtures("without_reports")
RNG = np.random.default_rng(0)
X, Y = RNG.normal(10, 1, (2, 200))
E = RNG.uniform(0.05, 0.2, 200)


def understood(frame, tmp_path=None, schema=None, **options):
    if schema:
        (tmp_path / "schema.yaml").write_text(f"columns: {schema}")
        options["schema"] = tmp_path / "schema.yaml"
    data = TableData(frame=frame, validation=0, reference=0, **options)
    return data.codec, " ".join(data.notes)


def kind(rows, wanted):
    return next(each for each in rows.kinds if isinstance(each, wanted))


@pytest.mark.parametrize(
    ("name", "errors"),
    [
        ("x1", ["x1ERR"]),
        ("flux", ["flux_error"]),
        ("flux", ["fluxError"]),
        ("z", ["z_unc"]),
        ("Vmag", ["e_Vmag"]),
        ("Vmag", ["E_Vmag", "e_Vmag"]),
        ("mass", ["masserr1", "masserr2"]),
        ("mass", ["mass_error_max", "mass_error_min"]),
        ("dur\u00e9e", ["dure\u0301e_err"]),
        ("dure\u0301e", ["e_dur\u00e9e"]),
        ("age (Gyr)", ["age_err (Gyr)"]),
        ("age [Gyr]", ["age uncertainty"]),
    ],
)
def test_the_usual_names_of_error_columns_pair(name, errors):
    codec, notes = understood(pd.DataFrame({name: X} | dict.fromkeys(errors, E)))
    assert [(c.name, list(c.risk)) for c in codec.schema.columns] == [(name, errors)]
    assert not notes


@pytest.mark.filterwarnings("ignore:Modelled as data")
@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x_sd", E),
        ("x_error", E - 0.1),
        ("x_error", ["none", "timeout"] * 100),
        ("E_x", E),
        ("x_lim", E),
        ("x_y_corr", E),
    ],
)
def test_a_column_that_may_not_be_an_error_stays_data_with_a_warning(name, cells):
    codec, notes = understood(pd.DataFrame({"x": X, "y": Y, name: cells}))
    assert name in codec.coders
    assert f"Modelled as data: {name!r}" in notes


def test_a_stated_kind_or_a_saved_model_keeps_a_column_as_data():
    frame = pd.DataFrame({"x": X, "x_error": E})
    codec = TableCodec.fit(frame, Schema((Column("x_error", "real"),)))
    again = TableCodec.from_state(codec.state())
    assert list(again.coders) == ["x", "x_error"]
    assert not again.encode(frame).risk.any()


def test_the_schema_states_errors_and_survives_a_round_trip(tmp_path):
    frame = pd.DataFrame(
        {"a": X, "b": Y, "c": X, "c_err": np.where(X > 11, -99, E), "d": Y, "2": E}
    )
    schema = "{a: {risk: 0.2, max: 11}, b: {risk: 5%}, c_err: {missing: -99}, d: {risk: 2}}"
    with pytest.warns(UserWarning, match="empty error"):
        codec, _ = understood(frame, tmp_path, schema)
    codec.schema.write(tmp_path / "written.yaml")
    for each in (
        TableCodec.from_state(codec.state()),
        TableCodec.fit(frame, Schema.read(tmp_path / "written.yaml")),
    ):
        risks = {name: risk for name, (_, risk) in each.read(frame).items()}
        assert list(risks) == list("abcd")
        np.testing.assert_allclose([*risks.values()], [0.2 + 0 * X, 0.05 * Y, E * (X <= 11), E])
        assert each.decode(torch.full((1, 4), 9.0))["a"].item() == 11


def test_written_limits_and_flags_are_the_same_evidence(tmp_path):
    side = np.select([X < 9.5, X > 11], [1, -1], 0)
    flagged = pd.DataFrame({"x": X.clip(9.5, 11).round(2), "x_lim": side, "y": Y.round(2)})
    signs = np.select([side > 0, side < 0], ["<= ", ">"], "")
    written = flagged[["x", "y"]].assign(x=signs + flagged["x"].astype(str))
    text = written.to_csv(sep=";", index=False).replace(".", ",")
    (tmp_path / "german.csv").write_text(text)
    codec, _ = understood(flagged)
    expected = kind(codec.encode(flagged), Limits)
    for rows in (codec.encode(written), codec.encode(TableData(tmp_path / "german.csv").frame)):
        torch.testing.assert_close(vars(kind(rows, Limits)), vars(expected))
    assert (expected.measured[:, 0].numpy() == (side == 0)).all()
    assert codec.coders["x"].scale.low < 9 and codec.coders["x"].scale.high > 11.3


def test_bands_such_as_under_18_are_levels():
    codec, _ = understood(pd.DataFrame({"x": X, "age": ["<18", "18-64", ">64", "18-64"] * 50}))
    assert codec.schema.columns[1].kind == "category"


def test_lopsided_and_correlated_errors_reach_the_evidence():
    frame = pd.DataFrame({"a": X, "a_err1": 0.4, "a_err2": -0.1, "b": Y, "b_err": E, "c_d": X})
    frame = frame.assign(c_d_err=E, b_c_d_corr=-0.7)
    codec, _ = understood(frame)
    rows, spread = codec.encode(frame), codec.coders["a"].scale.spread
    lopsided, root = kind(rows, Lopsided), kind(rows, Correlated).root[0]
    assert (lopsided.up[0] * spread).tolist() == pytest.approx([0.4, 0, 0])
    assert (lopsided.down[0] * spread).tolist() == pytest.approx([0.1, 0, 0])
    expected = torch.tensor([[0, 0, 0], [0, 1, -0.7], [0, -0.7, 1]])
    torch.testing.assert_close(root @ root.T, expected)
    with pytest.raises(InputError, match="cannot all hold"):
        codec.encode(frame.assign(a_b_corr=-0.9, a_c_d_corr=-0.9))


@pytest.mark.parametrize("relative", [False, True])
def test_repeats_give_means_and_the_pooled_scatter(relative):
    truth, which = np.exp(X - 9), np.arange(200).repeat(3)[2:]
    values = truth[which] + RNG.normal(size=598) * (0.1 * truth[which] if relative else 0.1)
    frame = pd.DataFrame({"star": which, "x": values, "mass": Y[which]})
    codec, _ = understood(frame, repeats="star")
    error = codec.coders["x"].column.error
    assert error.endswith("%") == relative
    assert float(error.rstrip("%")) == pytest.approx(10 if relative else 0.1, rel=0.1)
    (mean, risk), (mass, exact) = codec.read(frame).values()
    np.testing.assert_allclose(mean[1:4], values[1:4].mean())
    if relative:
        risk = risk / mean
    assert risk[0] / risk[1] == pytest.approx(3**0.5)
    assert (mass == Y[which]).all() and not exact.any()


@pytest.mark.parametrize("mark", [-200, -9, 9.96921e36, 77777])
def test_a_sentinel_gets_a_warning(mark):
    values = np.where(RNG.random(200) < 0.05, mark, (40 * X - 200).round())
    with pytest.warns(UserWarning, match=r"in 'ozone'.*`missing`"):
        understood(pd.DataFrame({"ozone": values, "y": Y, "count": RNG.poisson(0.5, 200)}))


@pytest.mark.parametrize(("size", "said"), [(30, "'x_err' for 'x'.*convert"), (1, "swamps 'x'")])
def test_errors_as_wide_as_the_values_get_a_warning(size, said):
    with pytest.warns(UserWarning, match=said):
        understood(pd.DataFrame({"x": X, "x_err": size}))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"weight": "mass"}, "not in the table"),
        ({"weight": "w"}, "row 3, column 'w'.*is no weight"),
        ({"repeats": "x"}, "no repeats"),
        ({"errors": "guess"}, "stated or learn"),
        ({"ensemble": 0, "overrides": ["method=xd"]}, "whole number"),
        ({"ensemble": 5, "overrides": ["method=standard"]}, "does not apply"),
    ],
)
def test_a_wrong_option_is_refused(options, said):
    frame = pd.DataFrame({"x": X, "w": np.where(np.arange(200) == 3, -1, 2)})
    with pytest.raises(InputError, match=said):
        riskdiff.fit(frame, **options)
