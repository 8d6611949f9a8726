import pytest
import torch

from riskdiff.config import build, compose, train

SMALL = ["data.rows=200", "data.batch_size=32", "backbone.width=16", "backbone.depth=1"]


def trained(*overrides, folder=None):
    cfg = compose([*SMALL, "trainer.max_steps=20", "trainer.log_every_n_steps=5", *overrides])
    pieces = build(cfg)
    train(cfg, pieces, folder)
    return pieces.method


def test_without_a_folder_nothing_is_written_and_the_callers_stream_is_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    state = torch.get_rng_state()
    trained()
    assert not list(tmp_path.iterdir())
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    "accelerator",
    [
        "cpu",
        pytest.param(
            "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
        ),
    ],
)
def test_the_fast_preset_trains_a_compiled_loss_in_bf16(accelerator, tmp_path):
    from torch._dynamo.utils import counters

    graphs = counters["stats"]["unique_graphs"]
    device = f"trainer.accelerator={accelerator}"
    fast = trained("trainer=fast", device, folder=tmp_path)
    assert counters["stats"]["unique_graphs"] > graphs
    assert fast.trainer.precision == "bf16-mixed"
    untrained = build(compose(SMALL)).method
    assert any(
        not torch.equal(after.cpu(), before)
        for after, before in zip(fast.parameters(), untrained.parameters(), strict=True)
    )
