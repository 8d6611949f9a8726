"""Appendix A, on rows that are more often risky the further right they lie."""

from functools import cache

import pytest
import torch

from riskdiff.diffusion.guidance import classifier, guided
from riskdiff.diffusion.samplers import EulerMaruyama, Multistep
from riskdiff.diffusion.sde import VP
from riskdiff.errors import InputError
from riskdiff.methods import Optim, RiskConditional, RiskRegressor, RiskVariable
from riskdiff.observation.batch import Batch, Bounds
from riskdiff.seeds import seeded

SAMPLER = Multistep(32)


def chance_of_risk(x):
    return (2 * x[:, :1]).sigmoid()


@pytest.fixture(scope="module")
def trained(make, train):
    with seeded("rows"):
        x = torch.randn(4000, 2)
        rows = Batch(x, chance_of_risk(x).bernoulli().expand(-1, 2))

    @cache
    def trained(kind, sde):
        return train(make(kind, sde=sde(), optim=Optim(lr=0.01), scales=[0, 1, 3]), rows, 250)

    return trained


@pytest.fixture(params=[RiskVariable, RiskConditional, RiskRegressor])
def baseline(request, trained, sde):
    return trained(request.param, type(sde))


def risk_at(method, scale):
    method.scale.fill_(scale)
    with seeded("samples"):
        return chance_of_risk(method.sample(SAMPLER, 1000)).mean()


def test_guidance_lowers_risk(baseline):
    none, some, much = (risk_at(baseline, scale) for scale in (0, 1, 3))
    assert much + 0.02 < some < none - 0.02
    # Classifier-free guidance starts from the model of rows with no risk.
    assert none == pytest.approx(0.3 if isinstance(baseline, RiskConditional) else 0.5, abs=0.06)


def test_the_sign_printed_in_eq_88_raises_risk(trained):
    regressor = trained(RiskRegressor, VP)
    assert risk_at(regressor, -1) > risk_at(regressor, 0) + 0.1


def test_the_proximal_step_is_as_strong_as_eq_84_in_short_steps(trained):
    variable = trained(RiskVariable, VP)
    printed = guided(variable.network, classifier(lambda z, t: -z[:, 2:].norm(dim=1)), 3.0)
    x = variable.solve(EulerMaruyama(500), printed, 1000)
    assert risk_at(variable, 3) == pytest.approx(chance_of_risk(x).mean().item(), abs=0.04)


def test_tuning_keeps_the_scale_with_the_least_error(baseline):
    baseline.tune(lambda: abs(baseline.scale.item() - 1.2))
    assert baseline.model.state_dict()["scale"] == baseline.facts["guidance_scale"] == 1


def test_a_guided_model_takes_evidence_and_ranges_as_well(baseline):
    baseline.scale.fill_(1)
    evidence = Batch(torch.tensor([[-1.0, 0.0]]), torch.tensor([[0.1, torch.inf]])).repeat(200)
    bounds = Bounds(torch.tensor([-torch.inf, 1.0]), torch.full((2,), torch.inf))
    x = baseline.sample_given(SAMPLER, evidence, bounds)
    assert x[:, 0].mean() == pytest.approx(-1, abs=0.06)
    assert (x[:, 1] > 1).float().mean() > 0.9


@pytest.mark.parametrize("scales", [[], 3, [1, -1]])
def test_scales_must_be_a_list_with_none_negative(make, scales):
    with pytest.raises(InputError, match=r"method\.scales"):
        make(RiskVariable, scales=scales)
