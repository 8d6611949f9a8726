import inspect
import json
from pathlib import Path
from pkgutil import resolve_name

import pandas as pd
import pytest
import torch
from omegaconf import OmegaConf

import riskdiff
from riskdiff import guidance, methods, metrics
from riskdiff.batch import Batch, Bounds
from riskdiff.cli import main
from riskdiff.config import Composer, build, compose, train
from riskdiff.gaussians import GaussianMixture
from riskdiff.samplers import Multistep
from riskdiff.sde import VP
from riskdiff.sweep.plan import plan_sweep

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

INTERFACE = json.loads((Path(__file__).parent / "frozen/interface.json").read_text())
TINY = ["backbone.width=8", "backbone.depth=1", "sampler.steps=8", "trainer.max_steps=20"]
XD = ["method=xd", "method.max_components=1", "method.iterations=2"]
IMPORTED_BY_SCRIPTS = {
    "clinical.codec": "SeriesCodec",
    "clinical.grid": "to_grid",
    "config": "make",
    "data.base": "RiskData Splits",
    "data.benchmark": "Tables",
    "data.mixture": "CENTRES DEVIATION",
    "guidance": "Guide",
    "imputers.gp": "TIME_UNIT Interpolator",
    "metrics.space": "Space",
    "mixtures.deconvolution": "em_step log_likelihood",
    "noise": "Noise",
    "reports.comparison": "Cell Comparison compare",
    "reports.figures": "draw_prd_floor",
    "reports.runs": "Label Run Sweep read_runs",
    "reports.style": "GENERATED REAL TRAINING canvas plain_text",
    "reports.sweep_figures": "overview",
    "samplers": "Sampler",
    "score": "Score",
    "seeds": "seeded",
    "training.fit": "fit",
    "training.trainer": "make_trainer tamed_lightning",
}


def run(command, *more):
    assert main([*command.split(), *more]) == 0


@pytest.mark.parametrize(("name", "released"), INTERFACE["arguments"].items())
def test_each_function_and_target_takes_its_arguments(name, released):
    parameters = inspect.signature(resolve_name(name)).parameters.values()
    positional = [p.name for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]
    assert positional[: len(released)] == released[: len(positional)]
    passes_on = any(p.kind == p.VAR_KEYWORD for p in parameters)
    assert passes_on or set(released) <= {p.name for p in parameters}


def test_what_the_experiments_imported_can_be_imported():
    for module, names in IMPORTED_BY_SCRIPTS.items():
        assert all(resolve_name(f"riskdiff.{module}:{name}") is not None for name in names.split())


@pytest.mark.parametrize("config", INTERFACE["configs"], ids=lambda config: config["name"])
def test_each_option_has_its_keys_and_names_the_same_run(config):
    (job,) = plan_sweep(Composer(), config["choices"]).jobs
    # Series ignored the corruption that each of these names, so their old runs must not count.
    assert (job.name == config["name"]) != ("hours" in job.cfg.data)
    keys = [line.partition("=")[0] for line in config["keys"]]
    assert not [key for key in keys if OmegaConf.select(job.cfg, key, default=...) is ...]


def test_restating_each_default_and_target_names_the_same_run(capsys):
    config = INTERFACE["configs"][1]
    run("train -m --dry-run", *config["choices"], *config["keys"])
    assert capsys.readouterr().out.split()[0] == config["name"]


@pytest.mark.parametrize(
    "options",
    [
        "data=abalone corruption=rows corruption.noise=cauchy corruption.risk_factor=2"
        " +trainer.gradient_clip_val=1 trainer.devices=2 hydra.launcher.n_jobs=2"
        " logger=wandb logger.wandb.project=p logger.wandb.entity=e logger.wandb.group=g",
        "data=mimic3 data.variables=[heart_rate,glucose] data.signals.heart_rate.range=[20,250]"
        " hydra/launcher=submitit_slurm hydra.launcher.partition=gpu",
        "--config-dir my_conf experiment=levels seed=0 method=xd corruption.level=0.5",
        "experiment=table1 seed=0 method=posterior data=abalone",
    ],
)
def test_a_documented_sweep_is_planned(options, capsys):
    run(f"train -m --dry-run {options}")
    assert "not started" in capsys.readouterr().out


def test_each_experiment_is_offered(capsys):
    with pytest.raises(SystemExit):
        run("train --help")
    names = "backbones demo figure3 figure4 misstated recovery robustness table1 table1_series"
    assert set(names.split()) <= set(capsys.readouterr().out.replace(",", " ").split())


@pytest.mark.parametrize(
    ("command", "flags"), [("workspace", "--project --group"), ("", "--version")]
)
def test_flags_that_no_other_test_here_uses_are_offered(command, flags, capsys):
    with pytest.raises(SystemExit):
        run(f"{command} --help")
    assert set(flags.split()) <= set(capsys.readouterr().out.replace(",", " ").split())


def test_the_commands_on_a_table():
    table = pd.read_csv("table.csv").rename(columns={"length_err": "scale_sd"})
    text = table.assign(weight=table.weight.fillna(-999)).to_csv(sep=";", decimal=",", index=False)
    Path("mine.csv").write_text(f"A title\n{text}")
    Path("schema.yaml").write_text(
        "columns:\n  length: {risk: scale_sd}\n  weight: {missing: [-999]}\n"
        "  grade: {kind: category}\n  day: {kind: date, date_format: '%Y-%m-%d'}\n"
    )
    file = "mine.csv --decimal , --header-line 2"
    run(f"fit {file} --schema schema.yaml --noise laplace --seed 1 --out model", *XD)
    assert Path("model/report.html").exists() and Path("model/schema.yaml").exists()

    given = "--given site=east --given visits=15: --given day=2020-01-01:2020-12-31"
    run(f"sample model -n 6 {given} --seed 2 --out samples.parquet")
    samples = pd.read_parquet("samples.parquet")
    assert len(samples.query("site == 'east' and visits >= 15 and weight > 0")) == 6
    assert "scale_sd" not in samples and (pd.to_datetime(samples.day).dt.year == 2020).all()

    run(f"denoise model {file} --seed 2 --trust --out clean.tsv")
    assert pd.read_csv("clean.tsv", sep="\t").weight.gt(0).sum() == len(table)
    run(f"denoise model {file} --draws 2 --out draws.csv")
    draws = pd.read_csv("draws.csv")
    assert draws.groupby("_draw")._row.nunique().tolist() == [len(table)] * 2


def test_the_commands_on_series():
    run("fit events.csv --series --hours 4 --out model", *XD)
    run("sample model -n 3 --out samples.csv")
    samples = pd.read_csv("samples.csv")
    assert list(samples) == ["id", "time", "variable", "value"] and len(samples) == 3 * 4 * 2
    run("denoise model events.csv --draws 2 --out copies.csv")
    assert pd.read_csv("copies.csv").groupby("_draw").size().tolist() == [40 * 4 * 2] * 2


def test_the_python_api():
    assert {"InputError", "Model", "RiskdiffError", "fit", "load"} <= set(riskdiff.__all__)
    assert issubclass(riskdiff.InputError, riskdiff.RiskdiffError)
    table = pd.read_csv("table.csv")
    frame, risk = table[["site", "length"]], table[["length_err"]].set_axis(["length"], axis=1)
    options = ["method.mixture_steps=5", "method.mixtures=1", "method.components=2"]
    options += ["method.factors=2", "method.guess_weight=0.1", "method.evidence_share=0.5"]
    model = riskdiff.fit(frame, risk=risk, noise="student_t", seed=1, overrides=[*options, *TINY])
    assert isinstance(model, riskdiff.Model)
    model.save("copy")
    assert riskdiff.load("copy").sample(5, seed=1).equals(model.sample(5, seed=1))
    assert model.sample(4, given={"length": (9, 12)}).length.between(9, 12).all()
    draws = model.denoise(frame[:9], risk=risk[:9], draws=3, seed=1)
    assert (draws.groupby("_row").length.nunique() > 1).tolist() == (risk.length[:9] > 0).tolist()
    with pytest.raises(riskdiff.InputError):
        model.sample(4, given={"width": 1})


def test_a_users_own_data_method_and_noise():
    mine = "data=rings method=low_risk noise=logistic corruption=rows"
    run(f"train --config-dir my_conf {mine} samples=30 hydra.run.dir=mine", *TINY)
    found = json.loads(Path("mine/metrics.json").read_text())
    assert found["kept_rows"] == 65 and found["floor_radius"] == pytest.approx(1.5, abs=0.25)
    assert list(riskdiff.load("mine/model", trust=True).sample(2)) == ["x", "y"]


def trained(*overrides):
    cfg = compose(["data=mixture", "data.rows=200", "method=standard", *TINY, *overrides])
    pieces = build(cfg)
    train(cfg, pieces)
    return pieces


def test_a_subclass_with_its_own_psi():
    _, method, _ = trained("method._target_=my_pieces.HalfCredit")
    assert isinstance(method, methods.Diffusion) and isinstance(method, methods.Method)
    assert method.facts["psi_calls"] >= 20


def test_a_subclass_with_its_own_loss_inputs_score_and_tensors():
    data, method, sampler = trained("method._target_=my_pieces.Masked", "corruption=missing30")
    x, risk = data.splits.train
    assert isinstance(data.splits.train, Batch) and x.shape == risk.shape
    assert method.gap_share.tolist() == pytest.approx([0.3, 0.3], abs=0.1)
    assert (method.shift > 0).all()
    plain = method.sample(sampler, 200).mean()
    method.pull = -1
    assert method.sample(sampler, 200).mean() < plain - 0.5


def test_a_subclass_is_saved_with_its_own_tensors():
    options = ["method=standard", "method._target_=my_pieces.Masked", *TINY]
    model = riskdiff.fit("table.csv", overrides=options)
    model.save("mine")
    assert riskdiff.load("mine", trust=True).sample(20).equals(model.sample(20))


def test_guiding_a_trained_method():
    data, method, sampler = trained()
    score = method.score()
    diagonal = guidance.soft_constraint(score, method.sde, lambda x: -50 * x.diff()[..., 0] ** 2)
    drawn = method.solve(sampler, guidance.guided(score, diagonal), 200)
    rows = data.splits.codec.decode(drawn.cpu())
    assert rows.x.corr(rows.y) > 0.8
    given = method.score_given(Batch(torch.ones(50, 2), torch.full((50, 2), 0.05)))
    assert method.solve(sampler, given, 50).mean().item() == pytest.approx(1, abs=0.2)


def test_guiding_a_known_score():
    sde, covariance = VP(), torch.tensor([[[1.0, 0.8], [0.8, 1.0]]])
    score = GaussianMixture(torch.ones(1), torch.zeros(1, 2), covariance).score(sde)

    def mean(guide):
        return Multistep(32)(guidance.guided(score, guide), sde, torch.randn(1000, 2)).mean(dim=0)

    mask = guidance.reconstruction(score, sde, torch.tensor([1.0, 0]), torch.tensor([0, torch.inf]))
    assert mean(mask).tolist() == pytest.approx([1, 0.8], abs=0.08)
    above_three = Bounds(low=torch.tensor([3, -torch.inf]), high=torch.full((2,), torch.inf))
    assert mean(guidance.within(score, sde, above_three))[0].item() == pytest.approx(3.28, abs=0.08)


@pytest.mark.parametrize(
    "name",
    ["MMD", "PRD", "DetectorAUC", "Frechet", "NearTrain", "SlicedWasserstein", "Wasserstein"],
)
def test_a_metric_tells_near_rows_from_far_ones(name):
    real, near = torch.randn(2, 100, 2)

    def error(generated):
        metric = getattr(metrics, name)(*[near + 3] * (name == "NearTrain"))
        metric.update(real, real=True)
        metric.update(generated, real=False)
        return -metric.compute().f_score(8) if name == "PRD" else metric.compute().item()

    assert error(near) < error(near + 3)
