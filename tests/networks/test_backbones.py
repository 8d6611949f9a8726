import pytest
import torch

from riskdiff.errors import InputError
from riskdiff.networks import MLP, Temporal, Transformer
from riskdiff.networks import backbone as backbones
from riskdiff.observation.batch import Layout

LAYOUTS = {
    "one cell": Layout((1,)),
    "table": Layout((5,), categories=((1, 4),)),
    "series": Layout((2, 6)),
}


def scrambled(backbone, layout):
    network = backbone(layout, 2, 3, width=16)
    for weight in network.parameters():
        torch.nn.init.normal_(weight, std=0.2)
    return network


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("backbone", [MLP, Temporal, Transformer])
def test_an_output_depends_on_all_of_its_own_row_and_on_no_other(backbone, layout):
    network = scrambled(backbone, layout)
    channels = torch.randn(4, 2, layout.cells, requires_grad=True)
    level = torch.randn(4, 1, requires_grad=True)
    output = network(channels, level)
    assert output.shape == (4, 3, layout.cells)
    output[1, 2, -1].backward()
    for gradient in (channels.grad, level.grad):
        assert gradient[1].all()
        assert not gradient[[0, 2, 3]].any()
    assert all(weight.grad is not None for weight in network.parameters()), "DDP needs them all"


@pytest.mark.parametrize("backbone", [MLP, Temporal])
def test_bfloat16_layers_change_little_and_return_float32(backbone, monkeypatch):
    network = scrambled(backbone, LAYOUTS["series"])
    inputs, outputs = (torch.randn(8, 2, 12), torch.randn(8, 1)), []
    for native in (True, False):
        monkeypatch.setattr(backbones, "NATIVE_BFLOAT16", native)
        outputs.append(network(*inputs))
    rounded, exact = outputs
    assert rounded.dtype == torch.float32
    # Over all cells, since the worst one depends on the processor's kernels.
    assert 0 < (rounded - exact).norm() / exact.norm() < 0.02


def test_heads_must_divide_the_width():
    with pytest.raises(InputError, match=r"backbone\.heads"):
        Transformer(LAYOUTS["table"], width=10, heads=4)


@pytest.mark.parametrize("backbone", [MLP, Temporal, Transformer])
@pytest.mark.parametrize("option", ["width", "depth"])
def test_a_size_under_one_is_refused(backbone, option):
    with pytest.raises(InputError, match=f"backbone.{option} is 0"):
        backbone(LAYOUTS["table"], **{option: 0})
