"""The parts of the model of records, against closed forms."""

from functools import partial

import pytest
import torch
from scipy import stats

from riskdiff.models.records.copula import Copula
from riskdiff.models.records.generator import Generator, Pattern
from riskdiff.models.records.history import FEATURES, History
from riskdiff.models.records.logistics import LogisticMixture
from riskdiff.models.records.ranked_columns import Cells, RankedColumns
from riskdiff.models.records.smoother import Smoother
from riskdiff.networks import MLP, Temporal, Transformer
from riskdiff.networks.causal import memory_of
from riskdiff.observation import Batch, Evidence
from riskdiff.observation.kinds import Blunders, Limits, Lopsided
from riskdiff.observation.noise import Gaussian
from riskdiff.observation.tokens import Tokens

DRAWS = 2000
SHARES = (torch.arange(DRAWS) + 0.5) / DRAWS
COLUMN = torch.zeros(DRAWS, dtype=torch.long)
LOGISTIC = stats.logistic(0, 0.5)
PRIOR = LogisticMixture(torch.zeros(DRAWS, 1), torch.zeros(DRAWS, 1), torch.full((DRAWS, 1), 0.5))
BACKBONES = pytest.mark.parametrize(
    "backbone",
    [partial(kind, width=8, depth=2) for kind in (Temporal, Transformer, MLP)],
    ids=["temporal", "transformer", "mlp"],
)


def full(*values):
    return [torch.full((DRAWS,), float(value)) for value in values]


def random_cells(records=3, steps=6, signals=2):
    z = torch.randn(records, steps, signals)
    return Cells(torch.ones_like(z, dtype=torch.bool), z, z, 0 * z).only(torch.rand_like(z) < 0.7)


def scrambled(network):
    for weight in network.parameters():
        weight.data.normal_(std=0.3)
    return network.eval()


def test_a_mixtures_masses_and_quantiles_are_those_of_its_logistics():
    law = LogisticMixture(*torch.tensor([[[0.3, 0.7]], [[-1, 1]], [[0.2, 0.5]]]))
    law = law._replace(log_weight=law.log_weight.log())

    def below(z):
        return 0.3 * stats.logistic(-1, 0.2).cdf(z) + 0.7 * stats.logistic(1, 0.5).cdf(z)

    low, high = torch.tensor([[-3.0, 0, 14]]), torch.tensor([[-1.0, 0.001, 15]])
    expected = below(high.double().numpy()) - below(low.double().numpy())
    assert law.log_mass(low, high).exp().numpy() == pytest.approx(expected, rel=1e-2, abs=0)
    assert below(law.take(COLUMN).quantile(SHARES)) == pytest.approx(SHARES, abs=1e-3)


def test_an_atom_takes_up_its_share_of_the_scores_and_comes_back_exactly():
    x = torch.cat([torch.full((6000,), -0.3), torch.rand(4000)])
    scores = RankedColumns(1, Gaussian())
    scores.fit(0, x, torch.ones_like(x, dtype=torch.bool), torch.empty(0), torch.ones_like(x))
    drawn = scores.value(torch.special.ndtri(SHARES), COLUMN)
    assert (drawn == x[0]).float().mean() == pytest.approx(0.6, abs=0.002)
    assert drawn[drawn > 0].mean() == pytest.approx(0.5, abs=0.02)
    low, high = scores.interval(x[:1], COLUMN[:1])
    assert torch.special.ndtr(torch.cat([low, high])) == pytest.approx([0, 0.6], abs=1e-3)


def test_a_rare_level_comes_back_and_nothing_between_or_beyond_the_levels():
    points = torch.linspace(-1, 1, 5)
    x = points.repeat_interleave(torch.tensor([0, 50_000, 1, 50_000, 3]))
    ranked = RankedColumns(1, Gaussian())
    ranked.fit(0, x, torch.ones_like(x, dtype=torch.bool), points, torch.ones_like(x))
    assert ranked.value(ranked.score(points, COLUMN[:5]), COLUMN[:5]).equal(points)
    assert ranked.value(torch.linspace(-6, 6, DRAWS), COLUMN).unique().equal(points)


def test_scores_beyond_those_of_the_readings_give_values_beyond_them():
    x = torch.special.ndtri((torch.arange(200) + 0.5) / 200)
    ranked = RankedColumns(1, Gaussian())
    ranked.fit(0, x, torch.ones_like(x, dtype=torch.bool), torch.empty(0), torch.ones_like(x))
    far = torch.tensor([-3.6, 3.6])
    assert ranked.value(far, COLUMN[:2]) == pytest.approx(far, abs=0.15)
    assert ranked.score(far, COLUMN[:2]) == pytest.approx(far, abs=0.15)


@pytest.mark.parametrize(
    ("cells", "likelihood"),
    [
        (Batch(*full(1, 0.4)), lambda c: stats.norm(c, 0.4).pdf(1)),
        (Evidence(*full(-1, 0.4), (Limits(*full(-torch.inf, -0.5, 0)),)), lambda c: c < -0.5),
        (
            Evidence(*full(0.3, 0.4), (Lopsided(*full(0, 0.6, 0.2)),)),
            lambda c: stats.norm.pdf(c / (0.2 + 0.4 * (c > 0))) / 0.4,
        ),
        (
            Evidence(*full(2, 0.1), (Blunders(*full(2, 0.3, 0)),)),
            lambda c: 0.7 * stats.norm(c, 0.1).pdf(2) + 0.3 * stats.cauchy(0, 1.5).pdf(2),
        ),
    ],
    ids=["error bar", "limit", "lopsided", "blunder"],
)
def test_each_kind_of_error_gives_the_posterior_and_the_evidence_of_bayes_rule(cells, likelihood):
    scores = RankedColumns(1, Gaussian())  # Unfitted, a value is its own score.
    drawn = scores.value(scores.draw(PRIOR, cells, COLUMN, SHARES), COLUMN)
    grid = torch.linspace(-6, 6, 12_001).double().numpy()
    joint = LOGISTIC.pdf(grid) * likelihood(grid)
    mean = (grid * joint).sum() / joint.sum()
    deviation = (((grid - mean) ** 2 * joint).sum() / joint.sum()) ** 0.5
    assert [drawn.mean(), drawn.std()] == pytest.approx([mean, deviation], abs=0.04)
    evidence = scores.log_likelihood(PRIOR, cells, COLUMN)[0].exp()
    assert evidence == pytest.approx(joint.sum() / 1000, rel=0.06)


def test_the_copula_has_the_correlations_of_the_process_given_its_readings():
    copula, steps = Copula(1, 8), torch.arange(8.0)
    copula.variances[0] = torch.tensor([0.1, 0.2, 0.4, 0.3])
    seen, risk = torch.tensor([0, 1, 0, 0, 0, 1, 0, 0]) > 0, 0.5 * (steps == 5)
    cells = Cells(
        *(field[None, :, None].expand(8000, -1, -1) for field in (seen, risk, risk, risk))
    )
    scores = torch.special.ndtri(copula.draw(cells)[..., 0].clamp(1e-6, 1 - 1e-6))
    prior = (copula.variances[0] * copula.memory ** (steps - steps[:, None]).abs()[..., None]).sum(
        2
    )
    gain = prior[:, seen] @ (prior[seen][:, seen] + risk[seen].square().diag()).inverse()
    open_ = steps != 1
    posterior = (prior - gain @ prior[seen])[open_][:, open_]
    expected = posterior / posterior.diag().outer(posterior.diag()).sqrt()
    assert scores[:, open_].T.cov() == pytest.approx(expected, abs=0.05)


@BACKBONES
def test_a_history_is_the_same_at_once_and_a_step_at_a_time(backbone):
    history, cells = scrambled(History(2, memory_of(backbone, 6))), random_cells()
    state = history.start(3, torch.device("cpu"))
    for step in range(6):
        state = history.advance(state, Cells(*(field[:, step] for field in cells)), step)
    for whole, stepwise in zip(
        history(cells).at(slice(None), -1), history.past(state, 6), strict=True
    ):
        torch.testing.assert_close(whole, stepwise, atol=0.02, rtol=0, equal_nan=True)


@BACKBONES
def test_no_network_sees_the_cell_that_it_predicts_and_the_generator_no_later_one(backbone):
    columns, nothing = [Tokens(0, ()), Tokens(6, ())], torch.zeros(3, 1)
    first, *others = (memory_of(backbone, 6) for _ in range(3))
    smoother = scrambled(Smoother(columns, 6, 1, 8, others))
    generator = scrambled(Generator(columns, 6, 1, 8, first))
    cells, at = random_cells(), torch.tensor([[0], [3], [0]]).unbind()
    cells.seen[:] = True

    def moves(step, signal):
        other, found = Cells(*(field.clone() for field in cells)), []
        other.z[0, step, signal] += 2
        for each in (cells, other):
            smoothed = smoother(smoother.read(each, smoother.earlier(each), nothing), at)[0]
            found.append([smoothed, generator(each, nothing, torch.full((3,), 6), at)[1]])
        return [not all(map(torch.equal, *pair)) for pair in zip(*found, strict=True)]

    assert moves(3, 0) == [False, False]
    assert moves(2, 1) == [True, True]
    assert moves(3, 1) == moves(4, 0) == [True, False]


def test_patterns_are_drawn_as_often_as_their_likelihood_says():
    pattern, context, own = scrambled(Pattern(2, 8)), torch.randn(8), torch.randn(2, FEATURES)
    pattern.panel.data.zero_()[1, 2] = 0.3
    pattern.direct.bias.data[1] = 0.5
    seen, left = torch.tensor([[0, 0], [0, 1], [1, 0], [1, 1]]) > 0, torch.ones(8000)
    with torch.no_grad():
        surprise = pattern.negative_log_likelihood(
            context.expand(4, 1, -1), own.expand(4, 1, -1, -1), seen[:, None], left[:4, None]
        )
        drawn = pattern.draw(context.expand(8000, -1), own.expand(8000, -1, -1), left)
    # A visit at which no signal is drawn gets one, so only the other two shares are exact.
    shares = (drawn[:, None] == seen).all(dim=2).float().mean(dim=0)
    assert shares[[0, 3]] == pytest.approx((-surprise).exp()[[0, 3]], abs=0.025)
