"""Which processor a command computes on."""

import re
import warnings
from contextlib import AbstractContextManager, nullcontext

import torch

from riskdiff.errors import InputError

Device = str | torch.device | None


def choose_device(name: Device = None) -> torch.device:
    """Return the device that a user named or, by default, a GPU if there is one."""
    text = "auto" if name is None else str(name).strip().lower()
    if text == "cpu":
        return torch.device("cpu")
    if text.startswith("mps"):
        raise InputError("Apple's GPU has no float64, which riskdiff needs. Use --device cpu.")
    if not (named := re.fullmatch(r"auto|(?:cuda|gpu)(?::([0-9]+))?", text)):
        raise InputError(f"--device must be auto, cpu, cuda or such as cuda:1, not {name!r}.")
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if text == "auto" and not count:
        return torch.device("cpu")
    if int(named[1] or 0) >= count:
        seen = f"only cuda:0 to cuda:{count - 1}" if count > 1 else "only cuda:0"
        raise InputError(
            f"--device {text} is not there: torch {torch.__version__} sees "
            f"{seen if count else 'no GPU'}. Use --device cpu, or leave it out."
        )
    return torch.device("cuda", int(named[1] or torch.cuda.current_device()))


def trainer_device(accelerator: object) -> torch.device:
    """Return the GPU of a run's `trainer.accelerator` if this machine has it, and else the CPU."""
    try:
        return choose_device(str(accelerator))
    except InputError:
        return torch.device("cpu")


def native_precision(precision: object, device: torch.device) -> object:
    """A GPU before Ampere, such as a T4, only emulates bf16, and `torch.compile` then gives up."""
    if str(precision).startswith("bf16") and device.type == "cuda":
        with torch.cuda.device(device):
            if not torch.cuda.is_bf16_supported(including_emulation=False):
                warnings.warn("This GPU has no bf16, so it trains in 32 bits.", stacklevel=1)
                return "32-true"
    return precision


def current(device: torch.device) -> AbstractContextManager:
    """Make a GPU the current one for a block. That also starts CUDA, so that it can be seeded."""
    if device.type != "cuda":
        return nullcontext()
    torch.cuda.init()
    return torch.cuda.device(device)
