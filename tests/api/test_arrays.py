import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from lightning import Trainer
from PIL import Image

import riskdiff
from riskdiff.arrays import mapped
from riskdiff.cli import main
from riskdiff.methods.trained import Trained

TINY = ["trainer.max_steps=6", "backbone.width=4", "sampler.steps=2", "data.batch_size=6"]

pytestmark = pytest.mark.filterwarnings("ignore:Measured as these arrays")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def images():
    return np.random.default_rng(0).integers(0, 256, (12, 3, 5, 6), np.uint8)


def test_the_commands_take_arrays(images, capsys, monkeypatch):
    monkeypatch.setattr(mapped, "CELLS_IN_MEMORY", 100)
    x = np.where(images < 50, np.nan, images / 7)
    err = np.where(images > 200, 2.0, 0)
    np.savez("a.npz", x=x, err=err)
    assert main(["fit", "a.npz", "--out", "m", *TINY]) == 0
    assert "3 × 5 × 6" in capsys.readouterr().out
    assert main(["sample", "m", "-n", "7", "--out", "s.npz"]) == 0
    assert np.load("s.npz")["x"].shape == (7, 3, 5, 6)

    assert main(["denoise", "m", "a.npz", "--out", "c.npz"]) == 0
    assert main(["denoise", "m", "a.npz", "--draws", "2", "--out", "d.npz"]) == 0
    clean, draws, exact = np.load("c.npz"), np.load("d.npz")["x"], np.isfinite(x) & (err == 0)
    assert np.array_equal(clean["x"][exact], x[exact]) and np.isfinite(clean["x"]).all()
    assert np.array_equal(clean["err"] == 0, exact)
    assert np.array_equal(draws[:, 1][exact], x[exact])
    assert (draws[:, 0] != draws[:, 1])[np.isnan(x)].mean() > 0.5

    assert main(["check", "m", "a.npz", "--out", "check"]) == 0
    assert json.loads(Path("check/check.json").read_text())["rows"] == 12
    assert "data:image/png" in Path("m/report.html").read_text()


def test_images_come_back_as_images_and_the_risk_is_remembered(images, no_report, capsys):
    Path("in").mkdir()
    for number, image in enumerate(images):
        Image.fromarray(image.transpose(1, 2, 0)).save(f"in/{number:02}.png")
    assert main(["fit", "in", "--risk", "5", "--out", "m", *TINY]) == 0
    assert main(["sample", "m", "-n", "2", "--out", "out"]) == 0
    model = riskdiff.load("m")
    written = np.asarray(Image.open("out/1.png")).transpose(2, 0, 1)
    assert np.array_equal(written, model.sample(2)["x"][1].clip(0, 255).round())
    assert np.allclose(model.denoise("in")["err"], 5, rtol=0.1)
    assert np.allclose(model.denoise("in", 2)["err"], 2, rtol=0.1)
    assert main(["sample", "m", "--out", "in"]) == 1
    assert "not an empty folder" in capsys.readouterr().err


@pytest.mark.parametrize("method", ["posterior", "diffem", "standard", "risk_sensitive"])
def test_an_operator_needs_only_its_forward_map(images, method, no_report):
    def binned(x):
        return x.unflatten(2, (3, 2)).sum(dim=3)

    seen = {"x": binned(torch.tensor(images[:, 0] / 9)), "operator": binned, "shape": (5, 6)}
    own = ["method.e_steps=2"] * (method == "diffem")
    model = riskdiff.fit(seen, 0.01, overrides=[*TINY, f"method={method}", *own])
    restored = model.denoise(seen)["x"]
    assert restored.shape == (12, 5, 6)
    if method == "posterior":
        assert np.allclose(binned(torch.tensor(restored)), seen["x"], atol=0.1)


def test_check_fails_arrays_that_the_model_does_not_explain():
    rng = np.random.default_rng(0)
    clean = rng.normal(size=(600, 1)) + np.zeros(8)
    seen = {"x": rng.normal(clean, 0.5), "err": 0.5}
    model = riskdiff.fit(seen)
    assert model.check(seen)["consistent"]
    assert "their mean" in model.check(seen | {"x": seen["x"] + 0.4})["faults"][0]
    assert "roughness" in model.check(seen | {"err": 0.3})["faults"][0]


def test_options_of_tables_are_refused(images, no_report):
    for option in ({"ensemble": 5}, {"series": True}, {"blunders": True}, {"sheet": 1}):
        with pytest.raises(riskdiff.InputError, match=f"--{[*option][0]} does not apply to arrays"):  # noqa: RUF015
            riskdiff.fit(images, **option)
    model = riskdiff.fit(images, overrides=TINY)
    calls = {
        "--given does not apply": lambda: model.sample(1, {"x": 1}),
        "--quantiles does not apply": lambda: model.denoise(images, quantiles=[0.5]),
        "model of arrays": lambda: model.denoise(pd.DataFrame({"x": [1]})),
        r"where \(3, 5, 6\) is expected": lambda: model.denoise(images[:, 0]),
        "needs columns": lambda: model.estimate(len),
    }
    for message, call in calls.items():
        with pytest.raises(riskdiff.InputError, match=message):
            call()


def test_a_broken_fit_ends_as_an_unbroken_one(images, no_report, monkeypatch):
    np.savez("a.npz", x=images[:, 0], err=9)
    fit, step = ["fit", "a.npz", *TINY, "trainer.max_steps=125", "--out"], Trained.training_step
    assert main([*fit, "whole"]) == 0

    def interrupted(method, *batch):
        if method.global_step == 110:
            raise KeyboardInterrupt
        return step(method, *batch)

    with monkeypatch.context() as patch:
        patch.setattr(Trained, "training_step", interrupted)
        assert main([*fit, "broken"]) == 130
    assert [*Path().glob("*.ckpt")] and main([*fit, "broken"]) == 0
    whole, broken = (Path(m, "weights.safetensors").read_bytes() for m in ("whole", "broken"))
    assert whole == broken


def test_a_plain_trainer_trains_on_arrays(images):
    np.savez("a.npz", x=images, err=9, kernel=np.ones((3, 3)) / 9)
    data, method = riskdiff.build(["data=arrays", "data.path=a.npz", "method=posterior", *TINY[1:]])
    options = {"logger": False, "enable_checkpointing": False, "accelerator": "cpu"}
    (trainer := Trainer(max_steps=10, **options)).fit(method, data)
    assert method.facts["measured_steps"] + method.facts["completed_steps"] == trainer.global_step
    assert method.facts["completed_steps"] and method.backbone.write.weight.any()
