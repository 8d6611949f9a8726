"""Checkpoints from before the stages, whose steps were all those of the last network."""

from typing import Any

from riskdiff.methods.staged import Staged
from riskdiff.methods.stages.records import RecordStage
from riskdiff.models.records.lstm_model import RecordModel, renamed
from riskdiff.newer_weights import RENAMED


def keep_lstms(method: Staged, checkpoint: dict[str, Any]) -> None:
    """Give the method the model of series that the checkpoint has, if that is an earlier one."""
    if any(name.endswith("_ih_l0") for name in checkpoint["state_dict"]):
        for stage in (stage for stage in method.stages if isinstance(stage, RecordStage)):
            new = stage.model
            stage.model = RecordModel(new.layout, new.sde, new.noise, new.sizes["width"])
            method.hold(stage.model)
            checkpoint["state_dict"] = renamed(checkpoint["state_dict"])


def into_stages(method: Staged, checkpoint: dict[str, Any]) -> None:
    """Rewrite such a checkpoint, so that a run goes on from it with its optimiser and average."""
    callbacks = checkpoint.get("callbacks", {})
    if "Schedule" in callbacks or not checkpoint.get("optimizer_states") or not method.prepared:
        return
    weights = {name.removeprefix("model."): w for name, w in method.named_parameters()}
    names = [name.removeprefix("model.") for name in checkpoint["state_dict"]]
    for before, after in RENAMED.items():
        names = [name.replace(f"mixture.{before}", f"mixture.{after}") for name in names]
    place = {weights[name]: i for i, name in enumerate(n for n in names if n in weights)}

    [old], groups, moments, count = checkpoint["optimizer_states"], [], {}, 0
    for group in method.parameter_groups():
        numbers = range(count, count := count + len(group["params"]))
        for number, weight in zip(numbers, group["params"], strict=True):
            if place.get(weight) in old["state"]:
                moments[number] = old["state"][place[weight]]
        own = {"params": list(numbers), "initial_lr": group["lr"]}
        groups.append(old["param_groups"][0] | own)
    checkpoint["optimizer_states"] = [{"state": moments, "param_groups": groups}]
    for schedule in checkpoint["lr_schedulers"]:
        schedule["base_lrs"] = [group["initial_lr"] for group in groups]
        schedule["lr_lambdas"] = [None] * len(groups)

    for key, old in callbacks.get("EMA", {}).items():
        if old:
            callbacks["EMA"][key] = [
                old[place[w]] if w in place else w.detach() for w in weights.values()
            ]
    last = max((i for i, s in enumerate(method.stages) if s.stretches), default=len(method.stages))
    position = {"stage": last, "start": 0, "steps": method.default_steps(0), "taken": {}}
    if last < len(method.stages):
        position["steps"] = method.stage_steps(method.training_rows)[last]
    checkpoint["callbacks"] = callbacks | {"Schedule": position | {"state": {}}}
