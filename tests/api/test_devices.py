"""`device`, on a GPU where there is one, and everywhere on a pretended one."""

from contextlib import contextmanager, nullcontext

import numpy as np
import pytest
import torch
from torch.func import debug_unwrap
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

import riskdiff
from riskdiff.api import fitting
from riskdiff.cli import main
from riskdiff.devices import choose_device, native_precision, trainer_device
from riskdiff.inference.restoring import restore
from riskdiff.runs import config

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
GPU = torch.device("xpu", 0)


class PretendedGPU(TorchFunctionMode):
    """Computes on the CPU, but notes where each tensor would be, and refuses what a GPU would."""

    calls = 0

    def __torch_function__(self, function, _, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        leaves = tree_leaves(args[0] if name == "__deepcopy__" else (args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        is_there = any(map(on_gpu, tensors))
        if function == torch.Tensor.device.__get__:
            return GPU if is_there else function(*args)
        if name in ("_parse_to", "_has_compatible_shallow_copy_type", "__set__", "copy_"):
            return function(*args, **kwargs)
        if name in ("numpy", "__array__") and is_there:
            raise TypeError("A tensor on the GPU has no numpy array.")

        named = [leaf for leaf in leaves if isinstance(leaf, torch.device) or is_cpu(leaf)]
        if name in ("to", "cpu") or named:
            wanted = GPU in named if named or name == "cpu" else on_gpu(tensors[-1])
            args, kwargs = tree_map(
                lambda x: "cpu" if x is not None and is_gpu(x) else x, (args, kwargs)
            )
            result = function(*args, **kwargs)
            moves = tensors and on_gpu(tensors[0]) != wanted
            return mark(result.clone() if moves else result, wanted)

        takes_indices = name in ("__getitem__", "__setitem__", "index_put", "index_put_")
        indices = tree_leaves(args[1]) if takes_indices and on_gpu(args[0]) else []
        for tensor in tensors if is_there else ():
            if not on_gpu(tensor) and tensor.ndim and not any(tensor is i for i in indices):
                raise RuntimeError(f"{name} got tensors on the GPU and on the CPU.")
        self.calls += is_there
        return tree_map(lambda x: mark(x, is_there), function(*args, **kwargs))


def is_cpu(value):
    return isinstance(value, str) and value == "cpu"


def is_gpu(value):
    return isinstance(value, torch.device) and value == GPU


def on_gpu(tensor):
    return getattr(debug_unwrap(tensor).untyped_storage(), "on_gpu", False)


def mark(value, is_there):
    if isinstance(value, torch.Tensor) and is_there:
        debug_unwrap(value).untyped_storage().on_gpu = True
    return value


@pytest.fixture
def pretended(monkeypatch):
    monkeypatch.setattr("riskdiff.api.model.choose_device", lambda name: name or GPU)
    # The same chunks, so the same draws.
    monkeypatch.setattr("riskdiff.models.generative.GPU_CELLS", 0)
    return PretendedGPU()


@pytest.fixture(scope="module")
def table(damaged):
    """Levels, counts, gaps, noise and limits."""
    table = damaged[:200].drop(columns="sample_id")
    return table.assign(
        count_lim=1 * (np.arange(200) % 9 == 0), group=table["group"].mask(table["x"] > 3)
    )


def test_the_pretended_gpu_refuses_what_a_real_one_would(pretended):
    with pretended:
        there, here = torch.ones(2, device=GPU), torch.ones(2)
        assert (there * 2).device == here.to(there).device == GPU != there.cpu().device
        for mistake in [lambda: there + here, lambda: here[there > 0], lambda: there.exp().numpy()]:
            with pytest.raises((RuntimeError, TypeError), match="GPU"):
                mistake()


@pytest.mark.parametrize(
    "options", ["noise=student_t", "method.cascade=false", "method=xd", "method=risk_sensitive"]
)
def test_a_pretended_gpu_samples_and_denoises(pretended, table, tiny, options, no_report):
    quick = {"method=xd": ["method.max_components=2"], "method=risk_sensitive": tiny[::3]}
    overrides = [*options.split(), *quick.get(options, tiny)]
    model = riskdiff.fit(table, overrides=overrides, device="cpu")

    def results(device):
        given = {"group": "low", "y": (-3, None)}
        return [
            model.sample(20, gaps="method" not in options, device=device),
            model.sample(5, given, device=device),
            model.denoise(table[:3], device=device),
            model.denoise(table[1:6].drop(columns="count_lim"), device=device),
        ]

    expected = results(torch.device("cpu"))
    with pretended:
        found = results(None)
    assert pretended.calls > 10
    assert all(a.equals(b) for a, b in zip(found, expected, strict=True))


def test_a_pretended_gpu_trains_samples_and_denoises_series(pretended, table, no_report):
    rows = np.arange(60)
    visits = table[["y", "y_err"]][:60].assign(id=rows // 2, time=rows % 2, died=rows // 2 % 2)
    tiny = ["trainer.max_steps=1", "backbone.depth=1", "method.discrete_width=8"]
    model = riskdiff.fit(visits, series=True, overrides=tiny, device="cpu")
    data, method, _ = config.build(
        fitting.configure("gaussian", 0, tiny, None, True, None), frame=visits
    )
    data.feed(method)
    with pretended:
        assert method.to(GPU).loss(data.served.to(GPU)).isfinite()
        for given in ({}, {"y@1": (-1, None), "y@0": 0.5}):
            assert len(model.sample(2, given)) == 4
        assert model.denoise(visits[:4].drop(columns="died"))["died"].between(0, 1).all()
    assert pretended.calls > 1000


def test_a_pretended_gpu_trains_every_stage(pretended, table, tiny):
    cfg = fitting.configure("gaussian", 0, tiny, None, False, None)
    data, method, _ = config.build(cfg, frame=table)
    data.feed(method)
    with pretended:
        method.to(GPU)
        for stage in method.stages:
            with torch.no_grad():
                stage.begin(5)
            assert stage.loss(data.served.take(slice(32)).to(GPU)).isfinite()
            with torch.no_grad():
                stage.goes_on(stage.every)
                stage.end()
        assert pretended.calls > 1000
        assert method.held_out_loss(data.splits.validation.to(GPU)).isfinite()


@pytest.mark.parametrize("method", ["posterior", "diffem", "ambient"])
def test_a_pretended_gpu_trains_on_arrays_and_restores_them(pretended, method):
    x = np.random.default_rng(0).random((8, 5, 4))
    seen = {"x": np.where(x < 0.2, np.nan, x)}
    seen |= {} if method == "ambient" else {"err": 0.1, "kernel": np.ones((3, 3))}
    tiny = [f"method={method}", "backbone.width=4", "sampler.steps=2"]
    tiny += ["method.rounds=1", "method.e_steps=2"] * (method == "diffem")
    cfg = fitting.configure("gaussian", 0, tiny, None, False, None, arrays=True)
    data, trained, sampler = config.build(cfg, frame=seen)
    data.feed(trained)
    with pretended:
        batch = data.served.take(slice(6)).to(GPU)
        for stage in getattr(trained.to(GPU), "stages", [trained]):
            with torch.no_grad():
                getattr(stage, "begin", int)(1)
            assert stage.loss(batch).isfinite()
        assert restore(trained.model, sampler, data.served.take(slice(1))).risk.any()
        assert trained.sample(sampler, 2).shape == (2, 20)
    assert pretended.calls > 100


@pytest.mark.parametrize(
    ("gpus", "name", "result"),
    [
        (0, None, "cpu"),
        (2, None, "cuda:0"),
        (2, "cpu", "cpu"),
        (2, "gpu", "cuda:0"),
        (2, torch.device("cuda", 1), "cuda:1"),
        (0, "cuda", "sees no GPU"),
        (2, "cuda:2", "only cuda:0 to cuda:1"),
        (0, "mps", "no float64"),
        (0, "tpu", "must be auto, cpu, cuda"),
    ],
)
def test_which_device_is_chosen(monkeypatch, gpus, name, result):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    refused = pytest.raises(riskdiff.InputError, match=result) if " " in result else nullcontext()
    with refused:
        assert str(choose_device(name)) == result


@pytest.mark.filterwarnings("ignore:This GPU")
def test_a_run_takes_its_own_gpu_and_bf16_only_if_that_one_has_it(monkeypatch):
    now = [0]

    @contextmanager
    def on(device):
        now.append(device.index)
        yield
        now.pop()

    def has_bf16(including_emulation=True):
        return including_emulation or now[-1] == 0

    stand_ins = {"is_available": lambda: True, "device_count": lambda: 2, "device": on}
    for name, value in (stand_ins | {"is_bf16_supported": has_bf16}).items():
        monkeypatch.setattr(torch.cuda, name, value)
    devices = [trainer_device(name) for name in ("cuda:0", "cuda:1", "cuda:2", "cpu")]
    assert list(map(str, devices)) == ["cuda:0", "cuda:1", "cpu", "cpu"]
    precisions = [native_precision("bf16-mixed", device) for device in devices[:3]]
    assert precisions == ["bf16-mixed", "32-true", "bf16-mixed"]


@pytest.mark.parametrize("command", ["fit table.csv", "sample model", "denoise model table.csv"])
def test_a_missing_device_is_refused(command, model, table, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model.save("model")
    table.to_csv("table.csv", index=False)
    assert main([*command.split(), "--device", "cuda:99", "--out", "out"]) == 1
    assert "--device cuda:99 is not there" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_gpu_learns_what_the_cpu_then_samples(damaged, truth, tmp_path):
    model = riskdiff.fit(damaged, overrides=["trainer.max_steps=600"], device="cuda")
    model.save(tmp_path / "model")
    for device in ("cuda", "cpu"):
        rows = riskdiff.load(tmp_path / "model").sample(4000, device=device)
        assert rows.groupby("group")["x"].mean().tolist() == pytest.approx([2, -2], abs=0.25)
        error = model.denoise(damaged, device=device)["y"] - truth["y"]
        assert error.std() < 0.7 * (damaged["y"] - truth["y"]).std()
