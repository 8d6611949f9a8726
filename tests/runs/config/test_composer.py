import subprocess
import sys

import hydra
import pytest
from hydra.core.global_hydra import GlobalHydra

from riskdiff.errors import InputError
from riskdiff.runs.config import Composer, build, compose
from riskdiff.runs.config.composer import GROUPS
from riskdiff.runs.config.locator import CONF, EXPERIMENTS

OPTIONS = sorted(
    f"{group}={file.stem}" for group in GROUPS for file in CONF.glob(f"{group}/*.yaml")
)


@pytest.mark.parametrize(
    "option", OPTIONS + [f"experiment={f.stem}" for f in EXPERIMENTS.glob("*.yaml")]
)
def test_every_option_composes(option):
    group, name = option.split("=")
    assert Composer().compose([option]).choices[group] == name


@pytest.mark.parametrize(
    ("overrides", "group", "expected"),
    [
        (["data=mixture"], "corruption", "uneven"),
        (["data=abalone"], "corruption", "missing"),
        (["data=mixture", "corruption=cells"], "corruption", "cells"),
        (["data=abalone"], "backbone", "mlp"),
        (["+experiment=demo"], "experiment", "demo"),
        (["data=mimic3"], "backbone", "temporal"),
        (["backbone=mlp", "data=mimic3"], "backbone", "mlp"),
    ],
)
def test_a_data_set_brings_defaults_that_the_command_line_overrides(overrides, group, expected):
    assert Composer().compose(overrides).choices[group] == expected


def test_wards_forces_the_interval_for_the_papers_method_alone():
    assert compose(["data=wards"]).method.forced_probability == 0.01
    assert compose(["data=wards", "method=standard"]).method.forced_probability == 0
    assert compose(["data=wards", "method.forced_probability=0.5"]).method.forced_probability == 0.5


def test_injected_noise_follows_the_assumed_family_unless_named():
    same = compose(["corruption=rows", "noise=laplace"])
    assert same.data.corruption.noise == same.noise
    wrong = compose(["corruption=rows", "noise=laplace", "corruption.noise=cauchy"])
    assert wrong.data.corruption.noise._target_.endswith("Cauchy")
    assert wrong.method.noise._target_.endswith("Laplace")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data=abalon", "Did you mean abalone. Choose from: abalone, .*mushroom"),
        ("metod=standard", "Did you mean method"),
        ("trainer.max_step=5", "Did you mean max_steps. Choose from: accelerator"),
        ("method.optim.rl=1", "Choose from: ema, lr"),
        ("lr=1", "Did you mean method.optim.lr"),
        ("trainer.gradient_clip_val=1", r"write \+trainer.gradient_clip_val="),
        ("logger=null", "Choose from: csv, local, tensorboard, wandb"),
        ("data.rows=many", "data.rows must be a number, not 'many'"),
        ("trainer.precision=64-true", "Choose from: 16, 16-mixed"),
        ("~sde", "Choose from: ve, vp"),
        ("data.batch_size=0", "at least 1"),
        ("corruption.noise=cauchi", "Did you mean cauchy"),
        ("trainer.compile=yes", "Choose from: default"),
        ("sde=vp,ve", "--multirun"),
        ("abalone", "Write KEY=VALUE"),
        ("seed=first", "seed must be a whole number"),
        ("trainer.max_steps=-5", "at least 1"),
        ("samples=${nothing}", "'nothing' not found"),
    ],
)
def test_a_mistake_gets_a_short_message(override, message):
    with pytest.raises(InputError, match=message) as error:
        compose([override])
    assert len(str(error.value)) < 300


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("+data.colour=red", "colour"),
        ("+method.colour=red", "colour"),
        ("data._target_=no.such.Class", "no.such.Class"),
    ],
)
def test_an_argument_that_a_piece_does_not_take_is_named(override, message):
    with pytest.raises(InputError, match=message):
        build(compose(["data.rows=200", override]))


def test_composing_leaves_the_callers_hydra_alone(tmp_path):
    (tmp_path / "config.yaml").write_text("mine: 1")
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.1"):
        assert compose(["seed=3"]).seed == 3
        assert hydra.compose("config") == {"mine": 1}
    compose()
    assert not GlobalHydra.instance().is_initialized()


def test_a_file_that_a_built_in_option_hides_gets_a_warning(tmp_path):
    (tmp_path / "sde").mkdir()
    (tmp_path / "sde" / "vp.yaml").write_text("mine: 1")
    with pytest.warns(UserWarning, match="vp.yaml is ignored"):
        assert "mine" not in Composer(tmp_path).compose([]).cfg.sde


def test_a_broken_config_dir_is_explained(tmp_path):
    with pytest.raises(InputError, match="not a folder"):
        Composer(tmp_path / "absent")
    (tmp_path / "sde").mkdir()
    (tmp_path / "sde" / "mine.yaml").write_text("a: [1")
    with pytest.raises(InputError, match=r"(?s)not valid YAML.*mine\.yaml"):
        Composer(tmp_path).compose(["sde=mine"])


def test_planning_a_sweep_imports_no_torch():
    program = (
        "import sys; from riskdiff.cli import main; "
        "sys.exit(main(['train', '-m', 'seed=0,1', '--dry-run']) or 'torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)


def test_what_is_remembered_hides_no_edit_and_keeps_no_override(tmp_path):
    (file := tmp_path / "sde/mine.yaml").parent.mkdir()
    composer = Composer(tmp_path)
    for value in (1, 2, "1"):
        file.write_text(f"mine: {value!r}")
        assert composer.compose(["sde=mine", "sde.mine=5"]).cfg.sde.mine == 5
        assert composer.compose(["sde=mine"]).cfg.sde.mine == value
