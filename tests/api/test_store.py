import copy
import errno
import hashlib
import json
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from safetensors.numpy import save

import riskdiff
from riskdiff import InputError, files, store
from riskdiff.api import fitting
from riskdiff.cli import main
from riskdiff.columns.schema import Schema
from riskdiff.models import Cascade
from riskdiff.runs import config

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


def full_disk(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def forge(folder, old, new):
    """Change the config as its author could, checksum and all."""
    before = hashlib.sha256((folder / store.CONFIG).read_bytes()).hexdigest()
    edit(folder / store.CONFIG, old, new)
    after = hashlib.sha256((folder / store.CONFIG).read_bytes()).hexdigest()
    edit(folder / store.MANIFEST, before, after)


def test_a_folder_of_format_1_still_opens(tmp_path):
    weights = save(
        {
            "weights": np.array([0.25, 0.75]),
            "means": np.array([[-1.0, -1, 0], [2, 1, 1]]),
            "covariances": np.stack([1e-8 * np.eye(3)] * 2),
        }
    )
    manifest = {"format": 1, "riskdiff": "0.1.0", "codec": "riskdiff.tables.table_codec.TableCodec"}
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
    edit(folder / store.MANIFEST, '"format": 3', '"format": 4')
    with pytest.raises(InputError, match="newer riskdiff"):
        riskdiff.load(folder)


@pytest.mark.parametrize(
    "target", ["builtins.dict", "riskdiff.diffusion.samplers.torch.Size", "${method.sde._target_}"]
)
def test_a_model_may_name_only_our_own_classes(folder, target):
    forge(folder, "riskdiff.diffusion.samplers.Multistep", target)
    with pytest.raises(InputError, match="--trust"):
        riskdiff.load(folder)


def test_a_trusted_model_may_name_any(folder):
    forge(folder, "riskdiff.diffusion.samplers.Multistep", "builtins.dict")
    assert riskdiff.load(folder, trust=True)._saved.sampler["steps"] > 0


def test_saving_replaces_a_model_and_nothing_else(model, folder, tmp_path):
    model.save(folder)
    (folder / "notes.txt").write_text("mine")
    for path in (folder, folder / "notes.txt", folder / "notes.txt/inner", tmp_path):
        with pytest.raises(InputError, match="another path"):
            model.save(path)
    assert (folder / "notes.txt").read_text() == "mine"


def test_a_failed_save_leaves_the_earlier_model(model, folder, monkeypatch):
    monkeypatch.setattr(Schema, "write", full_disk)
    with pytest.raises(OSError, match=r"No space left on device: '.*/model'"):
        model.save(folder)
    assert list(folder.parent.iterdir()) == [folder]
    assert riskdiff.load(folder).sample(3).equals(model.sample(3))


@pytest.mark.parametrize("name", [store.CONFIG, store.CODEC])
def test_a_changed_file_is_refused_though_it_parses(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes().replace(b"\n", b"\r\n"))
    riskdiff.load(folder)
    edit(folder / name, "2", "3")
    with pytest.raises(InputError, match=f"{name} does not match its checksum"):
        riskdiff.load(folder)


def test_a_changed_report_is_left_out(folder):
    edit(folder / store.REPORT, "<h1", "<h2")
    with pytest.warns(UserWarning, match="has changed"):
        assert store.load(folder).report is None
    (folder / store.REPORT).unlink()
    assert store.load(folder).report is None


def test_a_model_states_its_sizes(truth, tiny, tmp_path):
    riskdiff.fit(truth.head(50), overrides=[*tiny, "backbone.width=null"]).save(tmp_path / "model")
    stated = (tmp_path / "model" / store.CONFIG).read_text()
    assert "null" not in stated and "width: 128" in stated


def test_a_model_of_two_stages_opens_under_other_defaults(damaged, tiny, tmp_path, monkeypatch):
    with pytest.warns(UserWarning):
        model = riskdiff.fit(damaged.head(100), overrides=tiny)
    model.save(tmp_path / "model")
    defaults = Cascade.__init__.__defaults__
    monkeypatch.setattr(Cascade.__init__, "__defaults__", (1,) * len(defaults))
    loaded = riskdiff.load(tmp_path / "model")
    assert isinstance(loaded._saved.model, Cascade)
    assert loaded.sample(20, gaps=True).equals(model.sample(20, gaps=True))


def test_a_kill_at_any_moment_of_saving_leaves_a_whole_model(model, folder, tmp_path):
    old = model._saved
    sampler = old.config["sampler"] | {"steps": 7}
    new = replace(old, config=old.config | {"sampler": sampler}, report=None)
    states = {}

    def copy_the_disk(*_):
        """A kill before this line of files.py would leave what is there now."""
        state = tuple(sorted((str(p), p.stat().st_ino) for p in folder.rglob("*")))
        if state not in states:
            states[state] = shutil.copytree(folder, tmp_path / f"killed/{len(states)}")
        return copy_the_disk

    before = sys.gettrace()
    sys.settrace(lambda at, *_: copy_the_disk if at.f_code.co_filename == files.__file__ else None)
    try:
        store.save(folder, new)
    finally:
        sys.settrace(before)

    found = [store.load(left) for left in states.values()]
    is_new = [saved.config == new.config and saved.report is None for saved in found]
    assert is_new == sorted(is_new) and is_new.count(False) > 1 and is_new.count(True) > 5
    for left, saved, renewed in zip(states.values(), found, is_new, strict=True):
        assert renewed or (saved.config, saved.report) == (old.config, old.report)
        store.save(left, old)
        assert {path.name for path in left.iterdir()} == store.FILES


def test_scratch_folders_are_removed_unless_they_are_in_use(tmp_path):
    (tmp_path / ".riskdiff-killed/model").mkdir(parents=True)
    with files.atomic(tmp_path / "first") as first:
        first.write_text("1")
        with files.atomic(tmp_path / "second") as second:
            second.write_text("2")
    assert {path.name for path in tmp_path.iterdir()} == {"first", "second"}


@pytest.fixture
def fit(truth, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    truth.head(60).rename(columns={"x": "a=b"}).to_csv("t.csv", index=False)
    return lambda *more: main(["fit", "t.csv", "method=xd", "method.max_components=1", *more])


def test_a_destination_that_cannot_be_written_is_refused_before_training(fit, monkeypatch, capsys):
    monkeypatch.setattr(Path, "write_bytes", full_disk)
    monkeypatch.setattr(config, "train", lambda *_: pytest.fail("It trained."))
    assert fit("--out", "new/model") == 1
    assert "Cannot write new/model: No space left" in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["t.csv"]


def test_a_model_whose_folder_fails_after_training_is_saved_elsewhere(fit, monkeypatch, capsys):
    train = config.train
    monkeypatch.setattr(tempfile, "tempdir", str(Path.cwd()))
    monkeypatch.setattr(config, "train", lambda *a, **k: (train(*a, **k), Path("model").touch()))
    assert fit("--out", "model") == 1
    (spare,) = Path().glob("riskdiff-model-*")
    assert spare.name in capsys.readouterr().err and len(riskdiff.load(spare).sample(3)) == 3


@pytest.mark.parametrize(("failure", "status"), [(OverflowError, 0), (KeyboardInterrupt, 130)])
def test_a_report_that_fails_does_not_cost_the_model(fit, monkeypatch, failure, status):
    def fail(*_):
        raise failure

    monkeypatch.setattr(fitting, "_report", fail)
    assert fit("--out", "model") == status
    assert main(["sample", "model", "-n", "3", "--given", "a=b=0.5", "--out", "rows.csv"]) == 0
    assert Path("rows.csv").read_text().count(",0.5,") == 3


def test_a_dry_run_shows_what_fit_shows_and_writes_the_schema(fit, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(config, "train", lambda *_: pytest.fail("It trained."))
        assert fit("--out", "model", "--dry-run") == 0
        assert "a=b" in riskdiff.fit("t.csv", dry_run=True)["column"].tolist()
    *shown, _ = capsys.readouterr().out.splitlines()
    assert [path.name for path in Path("model").iterdir()] == [store.SCHEMA]
    edit(Path("model", store.SCHEMA), "integer", "real")
    assert fit("--out", "model", "--schema", "model/schema.yaml") == 0
    *fitted, _ = capsys.readouterr().out.splitlines()
    assert [s.replace("integer", "real").split() for s in shown] == [s.split() for s in fitted]

    assert fit("--out", "model", "--dry-run") == 0
    for path, kind in (("model/schema.yaml", "real"), ("model.schema.yaml", "integer")):
        assert yaml.safe_load(Path(path).read_text())["columns"]["count"]["kind"] == kind


def test_weights_that_are_views_of_one_buffer_are_saved(model, tmp_path):
    """As cuDNN keeps those of a recurrent layer."""
    viewed = copy.deepcopy(model)
    held = viewed._saved.model.state_dict(keep_vars=True).values()
    weights = [weight for weight in held if weight.dtype == torch.float64]
    torch.nn.utils.vector_to_parameters(torch.nn.utils.parameters_to_vector(weights), weights)
    viewed.save(tmp_path / "model")
    assert riskdiff.load(tmp_path / "model").sample(5).equals(model.sample(5))
