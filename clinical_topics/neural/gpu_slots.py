"""Distribute concurrent fits over a host's GPUs, with a limit on the fits that share one.

A slot is a lock file named after the GPU's UUID. The limit therefore applies across worker pools, Dask
workers and separate commands of one user, and a killed process releases its slot.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from filelock import FileLock, Timeout

_BYTES_PER_FIT = 8 * 2**30  # A fit spends much of its time on the host, so a large GPU serves several.
_POLL_SECONDS = 0.2


def list_gpu_slots(device: torch.device) -> list[tuple[int, int]]:
    """Return the (GPU index, slot) pairs that `device` may use. Every GPU comes once before any repeats."""
    indices = range(torch.cuda.device_count()) if device.index is None else [device.index]
    slots = [(index, slot) for index in indices for slot in range(_count_slots(index))]
    return sorted(slots, key=lambda pair: pair[1])


def _count_slots(index: int) -> int:
    return max(1, round(torch.cuda.get_device_properties(index).total_memory / _BYTES_PER_FIT))


@contextmanager
def reserve_gpu_slot(device: torch.device, lock_directory: Path) -> Iterator[None]:
    """Wait for a free slot, and make its GPU the current CUDA device."""
    lock_directory.mkdir(parents=True, exist_ok=True)
    index, lock = _acquire_slot(device, lock_directory)
    try:
        with torch.cuda.device(index):
            yield
    finally:
        torch.cuda.empty_cache()
        lock.release()


def _acquire_slot(device: torch.device, lock_directory: Path) -> tuple[int, FileLock]:
    while True:
        for index, slot in list_gpu_slots(device):
            lock = FileLock(lock_directory / f"{torch.cuda.get_device_properties(index).uuid}-{slot}.lock")
            try:
                lock.acquire(blocking=False)
            except Timeout:
                continue
            return index, lock
        time.sleep(_POLL_SECONDS)
