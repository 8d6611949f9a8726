import copy
import pickle

import pytest
import torch
from lightning.fabric.utilities import move_data_to_device
from lightning.pytorch.plugins import DoublePrecision
from lightning.pytorch.utilities.data import extract_batch_size
from lightning_utilities import apply_to_collection
from scipy import stats
from torch.distributed.utils import _recursive_to
from torch.utils.data._utils.pin_memory import pin_memory

from riskdiff import Batch, InputError, Layout, Observation
from riskdiff.observation.kinds import Blunders, Correlated, Limits, Lopsided, NonDetects
from riskdiff.observation.noise import Laplace

INF, META = torch.inf, torch.device("meta")


def row(*cells):
    return torch.tensor([cells], dtype=torch.float32)


@pytest.fixture
def rows():
    limits = Limits(row(-INF, -INF), row(INF, 0), row(1, 0))
    one = Observation(row(1, -0.75), row(0.5, 0.4), (limits,), torch.tensor([2.0]))
    return one.repeat(3)._replace(index=torch.tensor([4, 2**24 + 1, 9]))


def tensors(rows):
    return [*rows, rows.weight, rows.index, *vars(rows.kinds[0]).values()]


@pytest.mark.parametrize(
    "move",
    [
        lambda rows: rows.to(META, non_blocking=True),
        lambda rows: move_data_to_device({"batch": rows}, META)["batch"],
        lambda rows: apply_to_collection(rows, torch.Tensor, lambda field: field.to(META)),
        lambda rows: _recursive_to((rows.to(META),), META, False)[0][0],
    ],
)
def test_all_of_a_batch_moves_to_another_device(rows, move):
    assert [field.device for field in tensors(move(rows))] == [META] * 7


@pytest.mark.parametrize(
    "change",
    [
        copy.deepcopy,
        lambda rows: pickle.loads(pickle.dumps(rows)),
        lambda rows: rows._replace(x=rows.x.clone()),
        lambda rows: rows.to(torch.float16).to(torch.float32),
        lambda rows: rows.hidden(torch.zeros(3, 2, dtype=torch.bool)),
        lambda rows: rows.take(slice(1)).join(rows.take(slice(1, None))),
        DoublePrecision().convert_input,
    ],
)
def test_nothing_of_a_batch_is_lost(rows, change):
    changed = change(rows)
    assert changed.index.dtype == torch.long and changed.index.equal(rows.index)
    for new, old in zip(tensors(changed), tensors(rows), strict=True):
        assert torch.allclose(new.to(old), old, atol=1e-3)


def test_a_loader_pins_all_of_a_batch(rows, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda field: field.to(META))
    assert all(field.is_meta for field in tensors(pin_memory(rows)))


def test_it_stands_wherever_a_batch_does(rows):
    x, risk = rows
    assert isinstance(rows, Batch) and x is rows[0] and risk is rows.risk
    assert extract_batch_size(rows) == 3 and Batch(*rows).index is None


def test_log_prob_has_its_closed_form():
    seen = Observation(row(1, 0, 2), row(0.5, INF, 0)).repeat(2)
    clean = torch.tensor([[0.2, 7, 2], [0.2, 7, 2.1]])
    assert seen.log_prob(clean).tolist() == pytest.approx([stats.norm(0.2, 0.5).logpdf(1), -INF])
    laplace = stats.laplace(0.2, 0.5).logpdf(1)
    assert seen.log_prob(clean, Laplace())[0].item() == pytest.approx(laplace, abs=0.03)
    tied = Observation(row(1, 0), row(0.5, 2), (Correlated(torch.tensor([[[1, 0], [0.8, 0.6]]])),))
    both = stats.multivariate_normal([0.2, -1], [[0.25, 0.8], [0.8, 4]]).logpdf([1, 0])
    assert tied.log_prob(row(0.2, -1)).item() == pytest.approx(both, abs=1e-4)


KINDS = {
    "none": (),
    "lopsided": (Lopsided(row(0, 0), row(0.9, 0), row(0.3, 0)),),
    "correlated": (Correlated(torch.tensor([[[1, 0], [0.8, 0.6]]])),),
    "limits": (Limits(row(-INF, -INF), row(0.3, INF), row(0, 1)),),
    "non-detects": (NonDetects(row(0.3, 0), row(0.6, 0)),),
    "blunders": (Blunders(row(0, 0), row(0.2, 0.2), row(0, 0)),),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_simulator_and_the_likelihood_agree(kind):
    """If they do, the truth's rank in its own posterior is uniform, in each cell."""
    torch.manual_seed(0)
    truth, others = torch.randn(1500, 2), torch.randn(300, 1500, 2)
    seen = Observation(row(0, 0), row(0.6, 0.6), KINDS[kind]).repeat(1500).simulate(truth)
    vague = (seen.risk > 0).all(dim=1)
    odds = seen.repeat(300).log_prob(others.flatten(0, 1)).view(300, -1, 1).softmax(dim=0)
    ranks = (odds * (others < truth)).sum(dim=0)[vague]
    assert all(stats.kstest(cell, "uniform").statistic < 0.05 for cell in ranks.T)
    assert (seen.x == truth)[~vague, 0].all() and (truth[~vague, 0] > 0.3).all()


def test_a_layout_names_its_axes():
    series, image = Layout((2, 3), attributes=1), Layout((2, 3), axes=("height", "width"))
    assert series.is_series and not image.is_series and not Layout((6,)).is_series
    assert series.unflatten(torch.arange(7)[None]).tolist() == [[[0, 1, 2], [3, 4, 5]]]
    with pytest.raises(InputError, match="a name for each"):
        Layout((2, 3), axes=("height",))
