"""What inference asks of an ensemble."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from torch import Tensor, nn

from riskdiff.observation import Batch


class Members(nn.Module, ABC):
    """It is empty, and false, until it is given some tensors to `keep`."""

    rows: Tensor
    """How many it learnt from."""

    def __init__(self) -> None:
        super().__init__()
        self.register_load_state_dict_pre_hook(_take_stored)

    @abstractmethod
    def __len__(self) -> int: ...

    def keep(self, tensors: Mapping[str, Tensor]) -> None:
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor.detach().contiguous().clone())

    @abstractmethod
    def samples(self, sample: Callable[[int], Tensor]) -> Iterator[Tensor]:
        """Yield rows of each member in turn, as (some members, rows, cells).

        A statistic of one member's rows is a draw from that statistic's posterior. `sample` is the
        model's own.
        """

    def extremes(self, x: Tensor) -> list[Tensor]:
        """Return rows with all that lies beyond every limit put at the limit, and then far off."""
        return []

    @abstractmethod
    def complete(self, rows: Batch, copies: Tensor, complete: Callable[[Batch], Tensor]) -> Tensor:
        """Draw from each row's posterior, under one member for each number in `copies`."""


def _take_stored(members: Members, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """A checkpoint from before the ensemble was drawn leaves it as it is."""
    for name, tensor in members.named_buffers():
        state.setdefault(prefix + name, tensor)
    members.keep({k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)})
