import shutil

import pytest

from riskdiff.runs.config import Composer, composer
from riskdiff.runs.config.locator import CONF
from riskdiff.runs.sweep.plan import plan_run

# As the first release computed them. Together they read each of its options.
RELEASED = [
    "4dc82af300 data=abalone method=posterior corruption=cells noise=student_t",
    "85b43f5365 data=breast_cancer method=xd corruption=cauchy sde=ve",
    "47e284515a data=mushroom method=xd corruption=missing30 sampler=ode",
    "c5dd7defdf data=telemonitoring method=risk_variable backbone=transformer "
    "corruption=all trainer=fast",
    "35463411a7 data=table method=posterior corruption=none noise=laplace sampler=euler_maruyama",
    "7bd81887a6 data=events method=risk_regressor",
    "676f8edb06 data=mimic3 method=risk_conditional",
    "452e3ae626 data=mimic4 method=clean_only",
    "a714d3b30d data=abalone method=clean_only corruption=rows corruption.noise=laplace",
    "7a367d059c data=physionet2012 method=posterior experiment=table1_series",
    "22e60a38f6 data=wards method=risk_sensitive",
    "4804e49f1e data=mixture method=standard method.optim.lr=0.1 +trainer.gradient_clip_val=1",
]


@pytest.fixture(autouse=True)
def _no_data_files(tmp_path, monkeypatch):
    monkeypatch.delenv("RISKDIFF_DATA", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("line", RELEASED)
def test_a_run_keeps_the_hash_that_the_release_gave_it(line):
    digest, *overrides = line.split()
    assert plan_run(Composer(), overrides).hash[:10] == digest


def test_a_run_of_series_that_ignored_its_corruption_is_not_taken_for_one_that_has_it():
    overrides = "data=mimic4 method=clean_only corruption=rows corruption.noise=laplace"
    assert plan_run(Composer(), overrides.split()).hash[:10] != "bbc850c695"


def test_a_newer_key_counts_only_away_from_its_default(tmp_path, monkeypatch):
    def digest(*overrides):
        return plan_run(Composer(), ["data=events", *overrides]).hash

    before = digest()
    conf = shutil.copytree(CONF, tmp_path / "conf")
    monkeypatch.setattr(composer, "CONF", conf)
    added = {
        "config": "extra: {a: 1}",
        "clinical/series": "newer: stated",
        "backbone/temporal": "newer: 0.5",  # interpolated into the method as well
        "method/standard": "newer: ${seed}",
    }
    for name, line in added.items():
        with (conf / f"{name}.yaml").open("a") as file:
            print(line, file=file)
    assert digest() == digest("data.newer=stated") == before
    changed = ["extra.a=2", "data.newer=learn", "backbone.newer=0", "method.newer=1"]
    assert len({before, *map(digest, changed)}) == 5
