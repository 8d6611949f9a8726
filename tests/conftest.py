import gc
import os
import sys
from pathlib import Path

import pytest
import torch

from riskdiff.diffusion.sde import VE, VP
from riskdiff.mixtures.gaussian import GaussianMixture


def pytest_collection_finish():
    """The collector would go over the libraries' millions of objects again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RISKDIFF_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _own_pieces():
    """The manual and each release have a different module of this name."""
    sys.modules.pop("my_pieces", None)


def _skipping_reports():
    """A fit's report takes longer than a short fit does, and has tests of its own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("riskdiff.api.fitting._report", lambda _: (None, []))
        yield


no_report = pytest.fixture(_skipping_reports, name="no_report")
without_reports = pytest.fixture(_skipping_reports, scope="module", name="without_reports")


@pytest.fixture(scope="session")
def data_root():
    if not os.environ.get("RISKDIFF_DATA"):
        pytest.skip("RISKDIFF_DATA does not name a folder with the public data sets")
    return Path(os.environ["RISKDIFF_DATA"]).resolve()


@pytest.fixture(params=[VP, VE], ids=["vp", "ve"])
def sde(request):
    return request.param()


@pytest.fixture(scope="session")
def three_gaussians():
    """A mixture in the plane with unequal weights and tilted components, of about unit scale."""
    return GaussianMixture(
        torch.tensor([0.5, 0.3, 0.2]),
        torch.tensor([[-0.8, -0.6], [0.6, 1.0], [1.1, -0.9]]),
        torch.tensor(
            [[[0.25, 0.15], [0.15, 0.2]], [[0.3, -0.1], [-0.1, 0.12]], [[0.1, 0], [0, 0.15]]]
        ),
    )


@pytest.fixture(scope="session")
def distance():
    """The largest 1-Wasserstein distance along an axis or diagonal, for equally many points."""
    directions = torch.nn.functional.normalize(torch.tensor([[1.0, 0, 1, 1], [0, 1, 1, -1]]), dim=0)

    def distance(a, b):
        a, b = ((x @ directions).sort(dim=0).values for x in (a, b))
        return (a - b).abs().mean(dim=0).max().item()

    return distance
