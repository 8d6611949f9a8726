import os
from pathlib import Path

import pytest
import torch


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RISKDIFF_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def data_root():
    if not os.environ.get("RISKDIFF_DATA"):
        pytest.skip("RISKDIFF_DATA does not name a folder with the public data sets")
    return Path(os.environ["RISKDIFF_DATA"]).resolve()
