"""riskdiff inside someone's program, whose settings of torch it neither takes nor changes."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

_turn = threading.RLock()


@contextmanager
def default_dtype(dtype: torch.dtype) -> Iterator[None]:
    """torch has one default dtype and one random stream for all threads, so blocks take turns."""
    with _turn:
        before = torch.get_default_dtype()
        torch.set_default_dtype(dtype)
        try:
            yield
        finally:
            torch.set_default_dtype(before)


@contextmanager
def isolated() -> Iterator[None]:
    """Run a block, or a public function that it decorates, under torch's own defaults."""
    with ExitStack() as stack:
        stack.enter_context(default_dtype(torch.float32))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            # Its cache of cast weights is emptied only when the outermost autocast ends.
            stack.enter_context(torch.autocast(kind, enabled=False, cache_enabled=False))
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        yield


def _renew_turn() -> None:
    """A forked process has none of the other threads, one of which may have had the turn."""
    global _turn
    _turn = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_turn)
