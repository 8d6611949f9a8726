import numpy as np
import pandas as pd
import pytest

from riskdiff.data.series import EventsData
from riskdiff.observation.kinds import NonDetects, censored


def splits(schema=None, **columns):
    ids, times = np.indices((60, 5)).reshape(2, -1)
    frame = pd.DataFrame({"id": ids, "time": times, "variable": "x"} | columns)
    data = EventsData(frame=frame, hours=5, schema=schema)
    data.structured = True
    return data.splits


def test_the_noise_of_counts_is_constant_on_a_signals_scale():
    counts = np.random.default_rng(0).poisson(np.random.default_rng(1).gamma(4, 10, 300))
    with pytest.warns(UserWarning, match="errors of 'x' follow from the values"):
        rows = splits(value=counts, value_err=counts**0.5).train
    assert rows.risk.max() / rows.risk.min() < 1.01


def test_a_non_detect_with_an_error_bounds_the_reading():
    seen = np.random.default_rng(0).standard_normal(300)
    found = splits(value=seen.clip(min=0.3), value_err=0.5, value_lim=1 * (seen < 0.3))
    assert any(isinstance(kind, NonDetects) for kind in found.train.kinds)
    assert censored(found.train).float().mean() > 0.5 and found.codec.coders["x"].scale.low < -1


def test_the_schema_can_deny_that_a_signals_errors_follow_from_it(tmp_path):
    (schema := tmp_path / "schema.yaml").write_text("columns: {x: {risk_from_value: false}}")
    counts = np.random.default_rng(0).poisson(np.random.default_rng(1).gamma(4, 10, 300))
    assert splits(schema, value=counts, value_err=counts**0.5).codec.coders["x"].scale.law is None
