import pytest

from riskdiff.errors import InputError
from riskdiff.runs.sweep.allocation import Slot, divide, visible_gpus

GPUS = ["3", "5", "6", "GPU-a1"]


@pytest.mark.parametrize(
    ("gpus", "options", "expected"),
    [
        ([], {}, [Slot(1, ())] * 8),
        ([], {"jobs": 2}, [Slot(4, ())] * 2),
        ([], {"at_once": 3}, [Slot(2, ())] * 3),
        ([], {"at_once": 9}, [Slot(1, ())] * 9),
        ([], {"devices": 2, "jobs": 2}, [Slot(2, ())] * 2),
        ([], {"devices": 16}, [Slot(1, ())]),
        (GPUS, {}, [Slot(2, (gpu,)) for gpu in GPUS]),
        (GPUS, {"devices": 2}, [Slot(2, ("3", "5")), Slot(2, ("6", "GPU-a1"))]),
        (GPUS, {"devices": 3}, [Slot(2, ("3", "5", "6"))]),
        (GPUS[:2], {"at_once": 4}, [Slot(2, ("3",)), Slot(2, ("5",))] * 2),
    ],
)
def test_eight_cores_and_the_gpus_are_divided(gpus, options, expected, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert divide(8, gpus, **{"jobs": 100, "devices": 1} | options) == expected


def test_the_users_thread_limit_holds(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert divide(8, [], jobs=1, devices=1) == [Slot(2, ())]


def test_a_job_cannot_span_more_gpus_than_there_are():
    with pytest.raises(InputError, match="only 4 GPUs"):
        divide(8, GPUS, jobs=1, devices=5)


@pytest.mark.parametrize(("listed", "expected"), [("3, 5", ["3", "5"]), ("", []), ("-1", [])])
def test_visible_gpus_keep_the_users_ids(listed, expected, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
    assert visible_gpus() == expected
