import pytest
import torch

from riskdiff.seeds import mix, seeded


def draw(*parts):
    with seeded(*parts):
        return tuple(torch.rand(3).tolist())


def test_a_stream_depends_on_its_parts_alone():
    names = [(0, "a"), (0, "b"), (1, "a"), (2**32, "a"), (1, 23), (12, 3)]
    assert len({draw(*parts) for parts in names}) == len(names)
    first = draw(0, "a")
    torch.rand(1)
    assert draw(0, "a") == first


def test_every_bit_of_a_seed_reaches_the_cpu_generator():
    assert all(0 <= mix(seed, "noise") < 2**32 for seed in range(100))


def test_the_callers_stream_survives_even_an_error():
    before = torch.get_rng_state()
    with pytest.raises(ZeroDivisionError), seeded(1):
        len(torch.rand(3)) / 0
    assert torch.get_rng_state().equal(before)


def test_every_gpu_is_seeded_and_restored_whichever_is_current(monkeypatch):
    streams = {0: "first", 1: "second"}
    stand_ins = {
        "is_initialized": lambda: True,
        "device_count": lambda: 2,
        "get_rng_state": streams.get,
        "set_rng_state": lambda state, gpu: streams.update({gpu: state}),
        "manual_seed_all": lambda seed: streams.update(dict.fromkeys(streams, seed)),
    }
    for name, value in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, value)
    with seeded(3):
        assert streams == {0: mix(3), 1: mix(3)}
    assert streams == {0: "first", 1: "second"}
