"""What saves time must not change the distribution."""

from collections import Counter
from functools import partial

import pytest
import torch

from riskdiff.diffusion.samplers import Exponential
from riskdiff.diffusion.sde import VP
from riskdiff.evaluation import solver
from riskdiff.models import Cascade
from riskdiff.models.discrete import MaskedModel
from riskdiff.networks import MLP
from riskdiff.observation.batch import Layout
from riskdiff.observation.noise import Gaussian
from riskdiff.observation.tokens import Tokens


def test_copies_that_share_passes_are_drawn_as_separate_rows_are():
    model = MaskedModel([Tokens(i, ((0.0,), (1.0,), (2.0,))) for i in range(3)], width=16)
    model.describe(model.marginal.clone())
    torch.nn.init.normal_(model.own, std=0.4)
    likelihood = torch.tensor([[1.0, 1, 1, 1, 0.2, 0, 0, 1, 0], [1, 0, 0, 1, 1, 1, 1, 1, 1]]).T
    wanted, n = torch.tensor([[True, True, False], [False, True, True]]), 20_000
    with torch.random.fork_rng():  # The same order of the columns.
        shared = model.draw(likelihood, wanted, copies=n)
    separate = model.draw(likelihood.repeat(1, n), wanted.repeat(n, 1))
    assert torch.equal(shared >= 0, wanted.repeat(n, 1))
    a, b = (Counter(map(tuple, rows.tolist())) for rows in (shared, separate))
    assert max(abs(a[row] - b[row]) for row in a | b) < 0.01 * n
    assert max(a.values()) > 2 * min(a.values())


@pytest.mark.parametrize(("needed", "chosen"), [(2, 8), (10, 14), (20, 24)])
def test_the_solver_gets_the_fewest_steps_that_make_no_difference(needed, chosen, monkeypatch):
    layout = Layout((2,), tokens=tuple(Tokens(i, (), (-3.0, 0.0, 3.0)) for i in range(2)))
    model = Cascade(layout, VP(), Gaussian(), partial(MLP, width=8))
    model.continuous.is_corrected.fill_(True)
    monkeypatch.setattr(model, "sample", lambda s, n: torch.randn(n, 2) + 0.2 * (s.steps < needed))
    found = solver.shortest_solver(model)
    assert isinstance(found, Exponential) and found.steps == chosen
