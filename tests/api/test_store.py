import hashlib
import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import save

import riskdiff
from riskdiff import InputError, store

CONFIG_1 = """
method:
  _target_: riskdiff.methods.XD
  sde: {_target_: riskdiff.sde.VP, beta_min: 0.1, beta_max: 20.0}
  noise: {_target_: riskdiff.noise.Gaussian}
  max_components: 32
  iterations: 40
sampler: {_target_: riskdiff.samplers.Multistep, steps: 32}
"""
CODEC_1 = """{
"columns": [["id", {"kind": "ignore"}], ["mass", {"kind": "real", "risk": ["sd"]}],
  ["site", {"kind": "category"}], ["day", {"kind": "date", "date_format": "%d/%m/%Y"}]],
"coders": [
  {"dtype": "float64", "grid": null, "least_nonzero": null, "only_zeros_exact": false, "scale":
    {"centre": 50.0, "spread": 10.0, "pivot": null, "low": 0.0, "high": 200.0, "decimals": 1}},
  {"dtype": "object", "levels": ["a", "b"], "counts": [5, 5], "categories": null, "ordered": false},
  {"dtype": "object", "grid": null, "least_nonzero": null, "only_zeros_exact": false, "unit": "D",
   "scale":
    {"centre": 19753.0, "spread": 1.0, "pivot": null, "low": 0.0, "high": 30000.0, "decimals": 0}}
]}"""


@pytest.fixture
def folder(model, tmp_path):
    model.save(tmp_path / "model")
    return tmp_path / "model"


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def test_a_folder_of_format_1_still_opens(tmp_path):
    weights = save(
        {
            "weights": np.array([0.25, 0.75]),
            "means": np.array([[-1.0, -1, 0], [2, 1, 1]]),
            "covariances": np.stack([1e-8 * np.eye(3)] * 2),
        }
    )
    manifest = {"format": 1, "riskdiff": "0.1.0", "codec": "riskdiff.tables.codec.TableCodec"}
    manifest["weights_sha256"] = hashlib.sha256(weights).hexdigest()
    (tmp_path / "model.json").write_text(json.dumps(manifest))
    (tmp_path / "weights.safetensors").write_bytes(weights)
    (tmp_path / "config.yaml").write_text(CONFIG_1)
    (tmp_path / "codec.json").write_text(CODEC_1)
    shares = dict(riskdiff.load(tmp_path).sample(2000).value_counts(normalize=True))
    expected = {(40.0, "a", "31/01/2024"): 0.25, (70.0, "b", "01/02/2024"): 0.75}
    assert shares == pytest.approx(expected, abs=0.03)


def test_a_moved_model_gives_the_same_rows_and_saves_again(model, folder, tmp_path):
    loaded = riskdiff.load(shutil.move(folder, tmp_path / "elsewhere"))
    assert loaded.sample(30, seed=4).equals(model.sample(30, seed=4))
    loaded.save(folder)
    assert {path.name for path in folder.iterdir()} == store.FILES


def test_a_model_holds_no_rows(folder, damaged):
    stored = b"".join(p.read_bytes() for p in folder.iterdir() if p.name != store.REPORT)
    assert len(stored) < 5000
    page = (folder / store.REPORT).read_text(encoding="utf-8")
    assert not any(str(value) in page for value in damaged["x"].dropna())


@pytest.mark.parametrize("name", [store.MANIFEST, store.CONFIG, store.CODEC, store.WEIGHTS])
@pytest.mark.parametrize("harm", ["cut", "deleted"])
def test_a_damaged_model_is_named_as_such(folder, name, harm):
    content = (folder / name).read_bytes()
    (folder / name).unlink()
    if harm == "cut":
        (folder / name).write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match=r"is damaged|not a riskdiff model|Cannot load"):
        riskdiff.load(folder)


def test_a_newer_or_foreign_folder_is_named_as_such(folder):
    with pytest.raises(InputError, match=r"not a riskdiff model.*Try .*model"):
        riskdiff.load(folder.parent)
    edit(folder / store.MANIFEST, '"format": 2', '"format": 3')
    with pytest.raises(InputError, match="newer riskdiff"):
        riskdiff.load(folder)


@pytest.mark.parametrize(
    "target", ["builtins.dict", "riskdiff.diffusion.samplers.torch.Size", "${method.sde._target_}"]
)
def test_a_model_may_name_only_our_own_classes(folder, target):
    edit(folder / store.CONFIG, "riskdiff.diffusion.samplers.Multistep", target)
    with pytest.raises(InputError, match="--trust"):
        riskdiff.load(folder)


def test_a_trusted_model_may_name_any(folder):
    edit(folder / store.CONFIG, "riskdiff.diffusion.samplers.Multistep", "builtins.dict")
    assert riskdiff.load(folder, trust=True)._saved.sampler["steps"] > 0


def test_saving_replaces_a_model_and_nothing_else(model, folder, tmp_path):
    model.save(folder)
    (folder / "notes.txt").write_text("mine")
    for path in (folder, folder / "notes.txt", folder / "notes.txt/inner", tmp_path):
        with pytest.raises(InputError, match="another path"):
            model.save(path)
    assert (folder / "notes.txt").read_text() == "mine"


def test_a_failed_save_leaves_the_earlier_model(model, folder, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(store, "_write", full_disk)
    with pytest.raises(OSError, match="No space"):
        model.save(folder)
    assert list(folder.parent.iterdir()) == [folder]
    assert riskdiff.load(folder).sample(3).equals(model.sample(3))
