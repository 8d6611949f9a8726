from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
import torch

from riskdiff.data.clinical.cache import cached


def test_jobs_that_start_together_compute_once():
    calls, together = [], Barrier(4)

    def write(path):
        calls.append(path)
        path.write_text(str(sum(range(10**6))))

    def job(_):
        together.wait()
        return cached("together", [1], write).read_text()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(job, range(4))) == {"499999500000"}
    assert len(calls) == 1


def test_a_failed_write_leaves_nothing_to_be_reused():
    def fail(path):
        path.write_text("half")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("failed", [], fail)
    assert cached("failed", [], lambda path: path.write_text("whole")).read_text() == "whole"


def test_the_key_follows_tensors_by_value():
    a, b, c, d = (
        cached("tensor", [x], lambda path: path.touch())
        for x in (torch.zeros(4), torch.zeros(4), torch.eye(4)[0], torch.zeros(2, 2))
    )
    assert a == b and len({a, c, d}) == 3
