import pytest
import torch

from riskdiff.diffusion.samplers import Multistep
from riskdiff.diffusion.sde import VP
from riskdiff.methods import XD
from riskdiff.observation.batch import Batch, Bounds, Layout
from riskdiff.observation.noise import Cauchy, Gaussian
from riskdiff.runs import config


def fitted(rows, noise=None, **options):
    xd = XD(Layout(rows.x.shape[1:]), VP(), noise or Gaussian(), **{"iterations": 25} | options)
    xd.prepare(rows)
    return xd


@pytest.mark.parametrize("noise", [Gaussian(), Cauchy()], ids=["gaussian", "cauchy"])
def test_it_recovers_a_mixture_from_noisy_rows(noise, three_gaussians, distance):
    x = three_gaussians.sample(3000)
    risk = 0.8 * torch.rand_like(x)
    rows = Batch(x + risk * noise.sample(x.shape), risk)
    xd = fitted(rows, noise, max_components=4)
    assert distance(xd.sample(Multistep(2), 3000), x) < 0.5 * distance(rows.x, x)


def test_held_out_rows_choose_few_components_for_one_gaussian_and_more_for_three(three_gaussians):
    assert fitted(Batch.exact(torch.randn(600, 4))).facts["components"] <= 2
    assert fitted(Batch.exact(three_gaussians.sample(2000))).facts["components"] >= 4


@pytest.mark.parametrize("rows", [1, 5, 200])
def test_singular_and_badly_scaled_cells_give_no_nan(rows):
    a = torch.randn(rows, 1)
    x = torch.cat([a, a, 0 * a, 1e4 * a.flip(0), 1e-6 * a, 0 * a], dim=1)
    risk = torch.zeros_like(x)
    risk[:, 5], risk[::2, 0] = torch.inf, 1e6
    drawn = fitted(Batch(x, risk), max_components=4).sample(Multistep(2), 100)
    assert drawn.isfinite().all()
    assert drawn[:, 2].abs().max() < 0.2


def test_a_stored_model_brings_its_number_of_components(three_gaussians):
    xd = fitted(Batch.exact(three_gaussians.sample(500)), max_components=2)
    loaded = XD(Layout((2,)), VP(), Gaussian())
    loaded.load_state_dict(xd.state_dict())
    assert len(loaded.weights) == 2
    torch.testing.assert_close(loaded.mixture, xd.mixture)


def test_it_steers_into_a_rare_range_given_a_value():
    a, b = torch.randn(2, 4000, 1)
    xd = fitted(Batch.exact(torch.cat([a, b, 0.6 * a + 0.8 * b], dim=1)), max_components=1)
    evidence = Batch(torch.tensor([[1.0, 0, 0]]), torch.tensor([[0, torch.inf, torch.inf]]))
    bounds = Bounds(torch.tensor([-torch.inf, 3, -torch.inf]), torch.full((3,), torch.inf))
    drawn = xd.sample_given(Multistep(32), evidence.repeat(500), bounds)
    # A standard normal beyond 3 has the mean 3.283.
    assert drawn.mean(dim=0).tolist() == pytest.approx([1, 3.283, 0.6 + 0.8 * 3.283], abs=0.1)


def test_a_category_beside_cauchy_noise_leaves_the_covariances_positive(data_root):
    options = ["data=abalone", "corruption=cauchy", "method=xd", "method.max_components=4"]
    config.train(cfg := config.compose(options), pieces := config.build(cfg))
    assert torch.linalg.eigvalsh(pieces.method.model.covariances.double()).min() > 0
