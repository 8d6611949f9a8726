"""Tensors that models have gained since a release, and that its stored models lack."""

from typing import Any

from torch import Tensor, nn

RENAMED = {"log_size": "size.mean"}


def added_in_format_3(module: nn.Module, *names: str, **values: Tensor) -> None:
    """Give an older model the present value of each of `names`, or else these `values`.

    Each is the value at which the model does what it did then.
    """
    state = module.state_dict()
    neutral = {name: state[name].clone() for name in names} | values
    module.register_load_state_dict_pre_hook(_Filler(neutral))


class _Filler:
    def __init__(self, neutral: dict[str, Tensor]) -> None:
        self.neutral = neutral

    def __call__(self, module: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
        for old, new in RENAMED.items():
            if prefix + old in state:
                state[prefix + new] = state.pop(prefix + old)
        for name, value in self.neutral.items():
            state.setdefault(prefix + name, value)
