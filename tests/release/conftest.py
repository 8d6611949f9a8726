"""What a release stored and documented must keep working. These tests use its import paths.

This folder is about release f089068, and 53fafbb/ about that one. Each has its `frozen/`, which its
own script wrote.
"""

import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def _among_the_frozen_files(request, tmp_path, monkeypatch):
    shutil.copytree(request.path.parent / "frozen", tmp_path, dirs_exist_ok=True)
    shutil.copytree(HERE / "my_conf", tmp_path / "my_conf")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(HERE / "my_conf")
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)  # the draws are a CPU's
    monkeypatch.delenv("RISKDIFF_DATA", raising=False)  # its files would join each run's hash
