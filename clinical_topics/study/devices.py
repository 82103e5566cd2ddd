"""Limit the number of concurrent fits on each GPU. torch is imported only for models that use one."""

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from platformdirs import user_cache_path

from clinical_topics.estimators.base import BaseTextEstimator

if TYPE_CHECKING:
    import torch


def _get_fit_gpu(estimator: BaseTextEstimator) -> torch.device | None:
    device = estimator.fit_device
    return device if device is not None and device.type == "cuda" else None


def limit_worker_count(estimator: BaseTextEstimator, worker_count: int) -> int:
    """Return how many processes should fit `estimator`. Each one that uses a GPU holds memory on it."""
    if (device := _get_fit_gpu(estimator)) is None:
        return worker_count
    from clinical_topics.neural.gpu_slots import list_gpu_slots

    return min(worker_count, len(list_gpu_slots(device)))


def reserve_device(estimator: BaseTextEstimator) -> AbstractContextManager[None]:
    """Hold a GPU slot if `estimator` is fitted on a GPU."""
    if (device := _get_fit_gpu(estimator)) is None:
        return nullcontext()
    from clinical_topics.neural.gpu_slots import reserve_gpu_slot

    return reserve_gpu_slot(device, user_cache_path("clinical-topics") / "gpu-slots")
