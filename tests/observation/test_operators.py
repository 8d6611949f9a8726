import numpy as np
import pytest
import torch
from scipy import ndimage, stats

from riskdiff import Observation, Operator
from riskdiff.observation.operators import Function, Kernel, Linear, Matrix


class Shifted(Operator):
    """A user's own, with a number for each array."""

    def __init__(self, gain):
        self.gain = gain

    def forward(self, x):
        return self.gain[:, None, None] * x.roll(1, dims=2)[:, ::2]


@pytest.mark.parametrize(
    ("shape", "size"),
    [((9,), (3,)), ((9,), (4,)), ((150,), (131,)), ((6, 7), (3, 2)), ((2, 14, 15), (13, 12))],
)
def test_a_kernel_convolves_with_zeros_outside(shape, size):
    x, kernels = torch.randn(3, *shape), torch.randn(3, *size)
    widened = kernels.view(3, *[1] * (len(shape) - len(size)), *size)
    expected = [ndimage.convolve(*pair, mode="constant") for pair in zip(x, widened, strict=True)]
    assert np.allclose(Kernel.of(kernels).forward(x), expected, atol=1e-4)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Kernel.of(torch.randn(3, 2, 5)),
        lambda: Kernel.of(torch.randn(3, 13, 13)),
        lambda: Matrix(torch.randn(3, 5, 24)),
        lambda: Function(lambda x: x.cumsum(dim=1)[..., 1:]),
        lambda: Shifted(torch.randn(3)),
    ],
)
def test_the_adjoint_is_the_transpose(make):
    operator, x = make(), torch.randn(3, 4, 6)
    linear = Linear(operator, (4, 6), operator.forward(x).shape[1:], torch.rand(24))
    matrices, x = linear.matrices(x), x.flatten(1)
    y = torch.randn(3, matrices.shape[1])
    assert torch.allclose(linear.measure(x), (matrices @ x[..., None])[..., 0], atol=1e-4)
    assert torch.allclose(linear.back_project(y), (y[:, None] @ matrices)[:, 0], atol=1e-4)


def test_an_observation_keeps_each_row_with_its_operator():
    matrices, x = torch.randn(4, 2, 3), torch.randn(4, 3)
    linear = Linear(Matrix(matrices), (3,), (2,), torch.ones(3))
    rows = Observation(torch.zeros(4, 2), torch.full((4, 2), 0.5), (linear,)).simulate(x)
    expected = stats.norm.logpdf(rows.x, (matrices @ x[..., None])[..., 0], 0.5).sum(axis=1)
    swapped = rows.take(slice(2, None)).join(rows.take(slice(2)))
    assert np.allclose(swapped.log_prob(x.roll(2, dims=0)), np.roll(expected, 2), atol=1e-4)
    assert rows.to("meta").kinds[0].operator.matrix.is_meta
