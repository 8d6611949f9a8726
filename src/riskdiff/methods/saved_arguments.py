"""A method's arguments as plain values, so that a checkpoint rebuilds it without any pickle."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from functools import cached_property, partial
from pkgutil import resolve_name
from typing import Any

import torch

from riskdiff.diffusion.sde import SDE
from riskdiff.errors import InputError
from riskdiff.observation.noise import Noise

_CLASS, _CALL, _STATE = "_class_", "_call_", "_state_"


def describe_arguments(cls: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out what has no description, such as a lambda. It must be given again on loading."""
    names = [
        name
        for base in cls.__mro__
        if inspect.isfunction(init := vars(base).get("__init__"))
        for name in inspect.getfullargspec(init).args[1:]
    ]
    described: dict[str, Any] = {}
    for name, value in (dict(zip(names, args, strict=False)) | dict(kwargs)).items():
        described[name] = {_CLASS: None}
        with suppress(TypeError):
            described[name] = _describe(value)
    return described


def rebuild_arguments(described: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    if lost := [k for k, v in described.items() if v == {_CLASS: None} and k not in given]:
        raise InputError(
            f"A checkpoint cannot hold the argument {lost[0]!r}. Give it again, as in "
            f"load_from_checkpoint(path, {lost[0]}=...)."
        )
    return {k: _rebuild(v) for k, v in described.items() if k not in given} | dict(given)


def _describe(value: Any) -> Any:
    if type(value) in (type(None), bool, int, float, str, torch.Tensor):
        return value
    if type(value) in (list, tuple):
        return type(value)(map(_describe, value))
    if type(value) is dict:
        return {_describe(key): _describe(child) for key, child in value.items()}
    if isinstance(value, type):
        value = partial(value)
    if isinstance(value, partial) and _is_factory(value.func) and not value.args:
        return {_CLASS: _path(value.func), _CALL: _describe(value.keywords)}
    if not _is_record(cls := type(value)):
        raise TypeError(cls)
    fields: Any = value._asdict() if hasattr(cls, "_fields") else vars(value)
    kept = {k: v for k, v in fields.items() if not isinstance(getattr(cls, k, 0), cached_property)}
    return {_CLASS: _path(cls), _STATE: _describe(kept)}


def _rebuild(node: Any) -> Any:
    if isinstance(node, list | tuple):
        return type(node)(map(_rebuild, node))
    if not isinstance(node, dict):
        return node
    if _CLASS not in node:
        return {key: _rebuild(child) for key, child in node.items()}
    cls = resolve_name(node[_CLASS])
    if _CALL in node and _is_factory(cls):
        return partial(cls, **_rebuild(node[_CALL]))
    if not _is_record(cls):
        raise InputError(f"The checkpoint names {node[_CLASS]}, which is no part of a method.")
    if hasattr(cls, "_fields"):
        return cls(**_rebuild(node[_STATE]))
    record = object.__new__(cls)
    vars(record).update(_rebuild(node[_STATE]))
    return record


def _is_factory(cls: Any) -> bool:
    return isinstance(cls, type) and issubclass(cls, torch.nn.Module | torch.optim.Optimizer)


def _is_record(cls: Any) -> bool:
    if not isinstance(cls, type):
        return False
    ours = cls.__module__.startswith("riskdiff.")
    return issubclass(cls, SDE | Noise) or (ours and (is_dataclass(cls) or hasattr(cls, "_fields")))


def _path(cls: Any) -> str:
    if "<locals>" in cls.__qualname__:
        raise TypeError(cls)
    return f"{cls.__module__}:{cls.__qualname__}"
