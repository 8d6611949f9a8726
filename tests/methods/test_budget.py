import pytest

from riskdiff.errors import InputError
from riskdiff.methods import budget
from riskdiff.runs import config

SMALL = ["data.rows=400", "backbone.width=16", "data.batch_size=16", "corruption=none"]


@pytest.fixture
def trained(monkeypatch):
    """Train by a CPU clock on which a second passes whenever it is read."""
    ticks = iter(range(10**6))
    monkeypatch.setattr(budget, "process_time", lambda: next(ticks))

    def trained(*overrides):
        cfg = config.compose([*SMALL, "trainer.accelerator=cpu", *overrides])
        config.train(cfg, pieces := config.build(cfg))
        return pieces.method.facts

    return trained


def test_cpu_seconds_decide_the_steps(trained):
    each = budget.OVERHEAD / budget.TRIALS
    steps = trained("method=standard", "trainer.cpu_seconds=23")["steps"]
    assert steps == pytest.approx(0.95 * 20 / each, abs=1)


def test_xd_adds_no_components_once_its_time_is_up(trained):
    short, long = (trained("method=xd", f"trainer.cpu_seconds={s}") for s in (6, 1000))
    assert short["components"] <= 2 < long["components"]


def test_two_budgets_are_refused():
    with pytest.raises(InputError, match="not both"):
        budget.Budget(1, 60)
