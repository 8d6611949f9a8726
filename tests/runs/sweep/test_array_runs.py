import io
import json
import tarfile
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from torchmetrics.image.fid import FrechetInceptionDistance

from riskdiff.arrays.measured import read_arrays
from riskdiff.cli import main
from riskdiff.data.array_damage import Blur, Forward, Holes, Projection, damaged
from riskdiff.evaluation import array_scoring
from riskdiff.observation.noise import Gaussian
from riskdiff.runs import config

TINY = "trainer.max_steps=6 backbone.width=4 backbone.depth=1 sampler.steps=2 samples=24"
TINY += " data.batch_size=6 trainer.accelerator=cpu trainer.enable_progress_bar=false"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_runs_over_damage_and_methods_are_scored_and_shown(runs):
    np.save("a.npy", np.random.default_rng(0).random((120, 5, 5)).cumsum(axis=1))
    jobs = ["data=arrays", "data.path=a.npy"]
    for corruption, method in product(["holes", "blur"], ["ambient", "posterior"]):
        job = [f"corruption={corruption}", f"method={method}", *jobs, *TINY.split()]
        main(["train", *job, f"hydra.run.dir=runs/sweep/{corruption}-{method}"])
    found = {(run["choices"]["corruption"], run["choices"]["method"]): run for run in runs()}
    assert found.pop(("blur", "ambient"))["status"] == "not_applicable"
    for run in found.values():
        scores = json.loads((run["folder"] / "metrics.json").read_text())
        assert {"val_score", "psnr", "restoration_rmse", "restoration_coverage"} <= scores.keys()
        assert scores["frechet"] > scores["floor_frechet"]
        assert np.load(run["folder"] / "samples.npz")["x"].shape == (24, 5, 5)
    assert main(["report", "runs/sweep"]) == 0
    assert len([*Path("runs/sweep/report-figures").glob("*-arrays.png")]) == 2


def test_the_cifar_experiment_runs_at_a_tiny_size():
    Path("images").mkdir()
    with tarfile.open("images/cifar-10-binary.tar.gz", "w:gz") as archive:
        for name in ("data_batch_1.bin", "test_batch.bin"):
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}")
            member.size = 30 * 3073
            archive.addfile(member, io.BytesIO(np.random.default_rng(0).bytes(member.size)))
    tiny = ["data.root=.", "metrics=default", "trainer.precision=32-true", *TINY.split()]
    assert main(["train", "experiment=cifar10", *tiny]) == 0
    (scores,) = (json.loads(path.read_text()) for path in Path().rglob("metrics.json"))
    assert scores["psnr"] > 5
    gaps = config.build(config.compose(["experiment=cifar10", *tiny])).data.splits.train.gaps
    assert len(gaps) == 30 and gaps.float().mean() == pytest.approx(0.75, abs=0.01)
    assert torch.equal(gaps[:, :1024], gaps[:, 2048:])


def test_fashion_mnist_and_fid(data_root):
    class Brightness(torch.nn.Module):
        num_features = 3

        def forward(self, images):
            return images.mean(dim=(2, 3))

    splits = config.build(config.compose(["data=fashion_mnist", "corruption=none"])).data.splits
    assert (splits.train.rows, splits.reference.rows) == (7500, 2000)
    fid = {"fid": FrechetInceptionDistance(Brightness(), normalize=True)}
    assert array_scoring.takes_images(fid["fid"])
    brightness = splits.codec.values(splits.train.x).mean(axis=(1, 2))
    expected = 3 * (brightness.mean() ** 2 + brightness.var())
    black = torch.full((9, 784), -9.0)
    assert array_scoring.image_scores(fid, black, splits)["fid"] == pytest.approx(
        expected, rel=0.01
    )


def test_corruptions_do_what_they_state():
    clean, noise = read_arrays(np.random.default_rng(0).normal(size=(300, 10, 20))), Gaussian()
    gaps = np.isnan(damaged(clean, Holes(share=0, block=0.3)).x)
    assert (gaps.any(axis=2).sum(axis=1) == 3).all() and (gaps.sum(axis=(1, 2)) == 18).all()
    for corruption in (
        Blur(width=1, spread=0.5, level=0.2, noise=noise),
        Projection(views=30, level=0.2, noise=noise),
        Forward(forward=lambda x: x[..., ::2] + x[..., 1::2], level=0.2, noise=noise),
    ):
        seen = damaged(clean, corruption)
        exact = seen.operator.forward(torch.tensor(clean.x).float()).numpy()
        assert np.std((seen.x - exact) / seen.err) == pytest.approx(1, abs=0.03)
        assert np.allclose(seen.err, 0.2 * exact.std(), rtol=0.01)
