import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from riskdiff import Layout
from riskdiff.networks import UNet


def shaken(network):
    for weight in network.parameters():
        torch.nn.init.normal_(weight, std=0.2)
    return network


@pytest.mark.parametrize("shape", [(5,), (1, 1), (2, 67), (1, 1, 40), (1, 33, 2), (3, 13, 21)])
@pytest.mark.parametrize("patch", [1, 3])
def test_any_shape_goes_through_and_its_far_ends_meet(shape, patch):
    layout = Layout(shape)
    network, x = shaken(UNet(layout, 3, 2, width=4, patch=patch)), torch.randn(2, 3, layout.cells)
    out = network(x.requires_grad_(), torch.randn(2, 1))
    assert out.shape == (2, 2, layout.cells)
    (gradient,) = torch.autograd.grad(out[0, 1, -1], x)
    assert gradient[0, 2, 0] != 0 and not gradient[1].any()


def test_patches_go_back_to_their_cells():
    network, x = UNet(Layout((2, 5, 7)), 3, 3), torch.randn(2, 3, 70)
    assert torch.equal(network._cells(network._patches(x)), x.flatten(1))


def test_the_work_grows_as_the_pixels_do():
    def work(side):
        network = UNet(Layout((1, side, side))).to("meta")
        with FlopCounterMode(display=False) as counter:
            network(torch.empty(1, 1, side**2, device="meta"), torch.empty(1, 1, device="meta"))
        return counter.get_total_flops()

    assert 60 < work(512) / work(64) < 68
