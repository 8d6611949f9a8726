import numpy as np
import pandas as pd
import pytest

from riskdiff.cli import main
from riskdiff.methods.trained import Trained

pytestmark = pytest.mark.usefixtures("without_reports")
OPTIONS = ["trainer.max_steps=130", "backbone.width=8", "method.components=2", "sampler.steps=4"]


@pytest.fixture
def fit(tmp_path, monkeypatch):
    """Returns the steps that a fit took. It is interrupted at step `until`."""
    monkeypatch.chdir(tmp_path)
    rng, steps, step = np.random.default_rng(0), [], Trained.training_step
    pd.DataFrame(rng.normal(size=(100, 2)), columns=["x", "y"]).assign(x_err=0.3).to_csv(
        "t.csv", index=False
    )

    def fit(out, *more, until=None):
        def counted(method, *batch):
            if method.global_step == until:
                raise KeyboardInterrupt
            steps.append(method.global_step)
            return step(method, *batch)

        steps.clear()
        monkeypatch.setattr(Trained, "training_step", counted)
        assert (main(["fit", "t.csv", *OPTIONS, *more, "--out", out]) == 0) == (until is None)
        return steps

    return fit


def test_a_fit_goes_on_from_its_checkpoint_and_ends_as_an_unbroken_one(fit, tmp_path):
    fit("whole")
    fit("broken", until=110)
    assert fit("broken") == [*range(100, 130)]
    whole, broken = (
        (tmp_path / m / "weights.safetensors").read_bytes() for m in ("whole", "broken")
    )
    assert whole == broken
    assert {path.name for path in tmp_path.iterdir()} == {"t.csv", "whole", "broken"}


def test_another_fit_does_not_take_the_checkpoint(fit, tmp_path):
    fit("model", until=110)
    pd.read_csv("t.csv").assign(x_err=0.4).to_csv("t.csv", index=False)
    assert fit("model") == [*range(130)]
    assert not [*tmp_path.glob("*.ckpt")]
