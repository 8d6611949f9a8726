import json
from importlib.util import find_spec
from pathlib import Path

import pytest

from riskdiff.errors import InputError
from riskdiff.runs.config import Composer
from riskdiff.runs.sweep import inputs
from riskdiff.runs.sweep.plan import plan_run, plan_sweep
from riskdiff.runs.sweep.superseded import clear_sweep_folder

EXPERIMENT = """# @package _global_
hydra:
  sweeper:
    params:
      sde: vp,ve
      samples: 100,200
"""


@pytest.fixture
def composer(project):
    Path("conf/experiment").mkdir()
    Path("conf/experiment/grid.yaml").write_text(EXPERIMENT)
    return Composer(Path("conf"))


def points(sweep):
    return [(job.choices["sde"], job.config["samples"]) for job in sweep.jobs]


def test_the_command_line_narrows_an_experiment_within_its_folder(composer):
    whole = plan_sweep(composer, ["experiment=grid"])
    assert points(whole) == [("vp", 100), ("vp", 200), ("ve", 100), ("ve", 200)]
    part = plan_sweep(composer, ["samples=200", "experiment=grid"])
    assert points(part) == [("vp", 200), ("ve", 200)]
    assert whole.folder == Path("runs/grid")
    assert [job.folder for job in part.jobs] == [job.folder for job in whole.jobs[1::2]]


def test_a_run_is_the_same_however_it_is_typed(composer):
    typed = ["seed=0", "sde=vp", "logger=wandb", "trainer.enable_progress_bar=false"]
    assert plan_run(composer, typed).hash == plan_run(composer, []).hash
    assert plan_run(composer, ["method.optim.lr=0.1"]).hash != plan_run(composer, []).hash
    assert len(plan_sweep(composer, ["seed=1,1"]).jobs) == 1


@pytest.mark.parametrize(
    ("overrides", "file"),
    [
        (["data=points", "data.file=rows.csv"], "rows.csv"),
        (["data=points"], "conf/probes.py"),
        (["data=abalone", "data.root=root"], "root/uci/abalone.data"),
        (["data=mimic3", "data.root=root"], "root/mimic-iii-demo/LABEVENTS.csv"),
        (["data=mimic4", "data.path=full"], "full/icu/chartevents.csv.gz"),
    ],
)
def test_an_edited_input_makes_a_new_run(composer, overrides, file):
    path = Path(file)
    path.parent.mkdir(parents=True, exist_ok=True)
    hashes = []
    for content in ("1", "22", "1"):
        path.write_text(content)
        Path("root").mkdir(exist_ok=True)
        Path("root", f"unrelated-{len(hashes)}").touch()
        hashes.append(plan_run(composer, overrides).hash)
    assert hashes[0] == hashes[2] != hashes[1]


@pytest.fixture
def package(project):
    Path("mypkg/deep").mkdir(parents=True)
    for name in ("__init__", "methods", "deep/helper"):
        Path("mypkg", f"{name}.py").write_text("# first")
    return ["method._target_=mypkg.methods.Mine", "hydra.sweep.dir=grid"]


@pytest.mark.parametrize("name", ["__init__", "deep/helper"])
def test_an_edit_anywhere_in_a_users_package_makes_a_new_run(composer, package, name):
    [before] = plan_sweep(composer, package).jobs
    Path("mypkg", f"{name}.py").write_text("# the second")
    [after] = plan_sweep(composer, package).jobs
    assert after.hash != before.hash and after.identity.training != before.identity.training


def test_a_packages_run_of_format_1_is_known_until_the_package_is_edited(composer, package):
    [job] = plan_sweep(composer, package).jobs
    digest = job.identity.released
    folder = job.folder.with_name(job.name[:-10] + digest[:10])
    folder.mkdir(parents=True)
    (folder / "run.json").write_text(json.dumps({"format": 1, "hash": digest, "choices": {}}))
    assert plan_sweep(composer, package).jobs[0].folder == folder != job.folder
    Path("mypkg/__init__.py").write_text("# the second")
    assert plan_sweep(composer, package).jobs[0].folder != folder


@pytest.mark.parametrize("override", ["hydra/sweeper=optuna", "hydra/launcher=basic"])
def test_a_single_run_refuses_what_only_a_sweep_uses(composer, override):
    with pytest.raises(InputError, match="Add -m"):
        plan_run(composer, [override])


@pytest.mark.skipif(find_spec("ray") is not None, reason="Ray is installed")
def test_a_missing_launcher_names_its_extra(composer):
    with pytest.raises(InputError, match=r"Install riskdiff\[ray\]"):
        plan_sweep(composer, ["hydra/launcher=ray"])


def test_a_run_inside_its_data_folder_is_not_its_own_input(composer):
    job = plan_run(composer, ["data=mimic3", "data.path=."])
    job.write("running")
    assert plan_run(composer, ["data=mimic3", "data.path=."]).hash == job.hash


def test_a_run_folder_may_be_named_after_its_options_and_the_date(composer):
    job = plan_run(composer, ["hydra.run.dir=${now:%Y}/${seed}", "seed=3"])
    assert job.folder.parent.name.isdecimal()
    assert job.folder.name == "3"


def test_a_huge_input_is_known_without_reading_it(project, monkeypatch):
    monkeypatch.setattr(inputs, "HASHED_BYTES", 2)
    Path("big.csv").write_text("123")
    [fingerprint] = inputs.fingerprints({"data": {"path": "big.csv"}}, [])
    assert fingerprint == f"big.csv 3 {Path('big.csv').stat().st_mtime_ns}"


@pytest.mark.parametrize(
    ("earlier", "later", "replaced"),
    [
        (["samples=100"], ["samples=200"], 1),
        (["samples=100", "seed=0,1"], ["samples=200"], 1),
        (["samples=100"], ["samples=200", "seed=1"], 0),
        (["samples=100"], ["samples=200,300"], 0),
        (["samples=100,200"], ["samples=300"], 0),
        (["samples=100,200"], ["samples=200", "method.optim.lr=1"], 1),
        (
            ["experiment=grid", "sde=vp", "samples=100"],
            ["experiment=grid", "sde=vp", "samples=200"],
            0,
        ),
    ],
)
def test_a_run_is_replaced_only_by_one_at_the_same_point(composer, runs, earlier, later, replaced):
    old, new = (plan_sweep(composer, [*each, "hydra.sweep.dir=grid"]) for each in (earlier, later))
    for job in old.jobs:
        job.write("done")
    clear_sweep_folder(new.folder, new.jobs)
    assert len(runs("grid/.superseded")) == replaced
    assert len(runs("grid")) == len(old.jobs) - replaced


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["sde=vp,vee"], "Did you mean ve"),
        (["seed=range(200)", "samples=range(100,200)"], "20,000 jobs"),
        (["seed=range(1000000000)"], "1,000,000,000 jobs"),
        (["method.optim.lr=shuffle(range(0.5,1e12,0.5))"], "Split it"),
        (["hydra.sweeper._target_=my.Sweeper"], "Choose basic or optuna"),
        (["objective=auc"], "hydra/sweeper=optuna"),
        (["trainer.num_nodes=2"], "with torchrun or srun"),
        (["seed=range(0)"], "no jobs"),
        (["seed=interval(0,1)"], "List the values"),
        (["experiment=grid,grid"], "cannot be swept"),
        (["hydra.launcher.njobs=2"], "Did you mean n_jobs"),
    ],
)
def test_a_bad_sweep_is_refused_before_it_starts(composer, overrides, message):
    with pytest.raises(InputError, match=message):
        plan_sweep(composer, overrides)
