import numpy as np
import pandas as pd
import pytest

import riskdiff


@pytest.fixture(scope="session")
def tiny():
    """Overrides under which the default method trains in a second, and badly."""
    return [
        "trainer.max_steps=10",
        "method.mixture_steps=5",
        "backbone.width=16",
        "sampler.steps=4",
    ]


@pytest.fixture(scope="session")
def truth():
    """Given the group, `x` is normal with unit variance, and `y` is `x` plus N(0, 0.5²)."""
    rng, n = np.random.default_rng(0), 1500
    group = rng.choice(["low", "high"], n)
    x = rng.normal(np.where(group == "low", -2, 2))
    return pd.DataFrame(
        {
            "group": group,
            "x": x.round(7),
            "y": rng.normal(x, 0.5).round(3),
            "count": rng.normal(50 + 5 * x, 2).round().astype(int),
        }
    )


@pytest.fixture(scope="session")
def damaged(truth):
    rng, n = np.random.default_rng(1), len(truth)
    risk = 1.5 * (rng.random(n) < 0.6)
    return truth.assign(
        x=truth["x"].mask(rng.random(n) < 0.2), y=rng.normal(truth["y"], risk), y_err=risk
    ).assign(sample_id=[f"S{i}" for i in range(n)])


@pytest.fixture(scope="session")
def model(damaged):
    """Two Gaussians are the truth here, so that this model's answers have closed forms."""
    with pytest.warns(UserWarning, match="Not modelled.*'sample_id'"):
        return riskdiff.fit(damaged, overrides=["method=xd", "method.max_components=2"])
