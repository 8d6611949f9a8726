import pytest
import torch
from torch._dynamo import lookup_backend
from torch._dynamo.utils import counters

from riskdiff.runs.config import build, compose, train
from riskdiff.runs.training.losses import LOSS

SMALL = ["data.rows=200", "data.batch_size=2048", "backbone.width=16", "backbone.depth=1"]


def trained(*overrides):
    cfg = compose([*SMALL, "trainer.max_steps=20", "trainer.log_every_n_steps=5", *overrides])
    pieces = build(cfg)
    train(cfg, pieces)
    return pieces.method


def test_without_a_folder_nothing_is_written_and_the_callers_stream_is_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    state = torch.get_rng_state()
    trained()
    assert not list(tmp_path.iterdir())
    assert torch.equal(torch.get_rng_state(), state)


def test_the_users_own_callbacks_join_in():
    stop = "{_target_:lightning.pytorch.callbacks.Timer,duration:{seconds:0}}"
    assert trained(f"+trainer.callbacks=[{stop}]").trainer.global_step < 20


NETWORKS = ["risk_sensitive", "risk_variable", "risk_conditional", "risk_regressor", "posterior"]
GPU = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))


@pytest.mark.parametrize("accelerator", ["cpu", GPU])
@pytest.mark.parametrize("method", NETWORKS)
def test_the_fast_preset_compiles_the_loss_whole_and_once(method, accelerator):
    options = [f"method={method}", f"trainer.accelerator={accelerator}", "sampler.steps=2"]
    options += ["method.mixture_steps=5"] * (method == "posterior")
    torch.compiler.reset()
    counters.clear()
    # On the CPU both passes are traced, but building C++ kernels would take a minute each.
    graphs = []

    def traced(graph, inputs):
        graphs.append(graph.code)
        return lookup_backend("aot_eager")(graph, inputs)

    with torch.compiler.set_stance(force_backend=traced if accelerator == "cpu" else None):
        fast = trained(*options, "trainer=fast").trainer
    assert fast.precision == "bf16-mixed"
    assert not any("linalg" in graph for graph in graphs)  # No CUDA graph can hold that.
    assert [reason for reason in counters["graph_break"] if "compiler.disable" not in reason] == []
    # `posterior` leaves its Gaussian and its weights out, which cuts the rest into parts.
    assert counters["stats"]["unique_graphs"] == (5 if method == "posterior" else 1)
    # Compiled code draws other random numbers, so the losses agree only on average.
    plain = trained(*options).trainer.callback_metrics[LOSS].item()
    assert fast.callback_metrics[LOSS].item() == pytest.approx(plain, rel=0.06)
