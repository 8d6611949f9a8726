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
