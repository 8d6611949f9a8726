import json

import numpy as np
import pytest
import torch
from scipy import ndimage

from riskdiff import Observation
from riskdiff.arrays.array_codec import ArrayCodec
from riskdiff.arrays.measured import read_arrays


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("unit", [1.0, 1e-19])
def test_the_scale_is_that_of_the_clean_channels(rng, unit):
    centre, scale = unit * np.array([[5, -40], [1, 3]])[..., None, None]
    err = np.where(rng.random((200, 2, 8, 8)) < 0.01, 1e9, 1) * unit
    x = rng.normal(rng.normal(centre, scale, err.shape), err)
    codec = ArrayCodec.fit(read_arrays({"x": x, "err": err}))
    assert np.allclose(codec.centre, centre.ravel(), rtol=0.01, atol=0)
    assert np.allclose(codec.scale, scale.ravel(), rtol=0.05, atol=0)
    assert ArrayCodec.from_state(json.loads(json.dumps(codec.state()))) == codec
    assert np.allclose(codec.decode(codec.encode(x).x)["x"], x, rtol=1e-5, atol=0)


def test_each_number_of_a_projected_row_has_its_own_scale(rng):
    clean, matrix = rng.normal([100, 0, -3], [4, 2, 3], (8000, 3)), rng.normal(size=(8000, 2, 3))
    codec = ArrayCodec.fit(
        read_arrays({"x": (matrix @ clean[..., None])[..., 0], "matrix": matrix})
    )
    assert np.allclose(codec.centre, [100, 0, -3], atol=0.2)
    assert np.allclose(codec.scale, [4, 2, 3], rtol=0.1)


def test_the_encoded_operator_measures_the_encoded_arrays(rng):
    clean, kernel = rng.normal([[[9]], [[-2]]], [[[3]], [[1]]], (20, 2, 6, 6)), rng.random((3, 3))
    blurred = ndimage.convolve(clean, kernel[None, None], mode="constant")
    codec = ArrayCodec.fit(arrays := read_arrays({"x": blurred, "kernel": kernel}))
    rows = Observation.of(codec.encode(arrays))
    assert torch.allclose(rows.measure(codec.encode(clean).x), rows.x, atol=1e-4)


def test_only_an_end_that_values_crowd_against_is_a_bound(rng):
    codec = ArrayCodec.fit(read_arrays(rng.normal(size=(50, 40)).clip(min=0)))
    assert (codec.low, codec.high) == (0, None)
    least, greatest = codec.decode(torch.tensor([[-99.0, 99] * 20]))["x"][0, :2]
    assert least == 0 and greatest > 10
