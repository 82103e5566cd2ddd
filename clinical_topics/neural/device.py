"""Select torch's device and random seed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from numpy.typing import NDArray

from clinical_topics.errors import InputError
from clinical_topics.threads import limit_torch_threads

CPU = torch.device("cpu")


def choose_device(name: str = "auto", *, prefer_gpu: bool = True) -> torch.device:
    """Return the device `name`, which must exist. "auto" is CUDA if `prefer_gpu` and a GPU is present."""
    if name == "auto":
        name = "cuda" if prefer_gpu and torch.cuda.is_available() else "cpu"
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    available = ["cpu", "cuda", *gpus] if gpus else ["cpu"]
    if name not in available:
        raise InputError(f"There is no device '{name}' here. Choose from: auto, {', '.join(available)}.")
    return torch.device(name)


@contextmanager
def use_torch_seed(seed: int, device: torch.device) -> Iterator[None]:
    """Make `seed` determine torch's results, and restore the caller's random state and settings on exit."""
    is_cuda = device.type == "cuda"
    with (
        torch.random.fork_rng(devices=[device] if is_cuda else []),
        limit_torch_threads(),
        use_deterministic_algorithms() if is_cuda else nullcontext(),
    ):
        torch.default_generator.manual_seed(seed)
        if is_cuda:
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield


@contextmanager
def use_deterministic_algorithms() -> Iterator[None]:
    """Replace the CUDA kernels whose sums depend on thread order, as in attention's gradient."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuDNN's LSTM uses several streams.
    options: Any = torch.utils.deterministic
    previous_mode = torch.get_deterministic_debug_mode()
    previous_fill = options.fill_uninitialized_memory
    torch.set_deterministic_debug_mode("error")
    options.fill_uninitialized_memory = False
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(previous_mode)
        options.fill_uninitialized_memory = previous_fill


def copy_to_device(array: NDArray, device: torch.device) -> torch.Tensor:
    """Return `array` on `device`, without waiting for a GPU's queued work. The CPU shares its memory."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor
