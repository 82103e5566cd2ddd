"""Thread limits. Numba's thread count is the one setting that every model follows."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache

import numba
from joblib import cpu_count
from threadpoolctl import LibController, ThreadpoolController, threadpool_limits


def count_usable_cores(max_count: int | None = None) -> int:
    """Return the core count that the affinity mask, a container's quota, SLURM and `max_count` allow."""
    slurm_count = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return min(int(limit) for limit in (cpu_count(), slurm_count, max_count) if limit)


@contextmanager
def limit_threads(max_threads: int) -> Iterator[None]:
    """Limit BLAS, OpenMP and Numba to `max_threads`. With 1, floating-point reductions are deterministic."""
    previous_count = numba.get_num_threads()
    controller = ThreadpoolController()
    larger_pools = [pool["filepath"] for pool in controller.info() if pool["num_threads"] > max_threads]
    numba.set_num_threads(min(previous_count, max_threads))
    try:
        with controller.select(filepath=larger_pools).limit(limits=max_threads):
            yield
    finally:
        numba.set_num_threads(previous_count)


def limit_blas_threads() -> AbstractContextManager[object]:
    """Limit BLAS and OpenMP, but not Numba, to one thread, so that their reductions are deterministic."""
    return threadpool_limits(1)


@contextmanager
def limit_torch_threads(max_threads: int | None = None) -> Iterator[None]:
    """Limit torch to Numba's thread count and to `max_threads`."""
    import torch

    previous_count = torch.get_num_threads()
    torch.set_num_threads(min(max_threads or previous_count, previous_count, numba.get_num_threads()))
    for runtime in _find_openmp_runtimes():
        # Numba enables nested parallelism when its threads start. If torch was imported later, it shares
        # that runtime, and would start new threads for each matrix product in an attention layer.
        runtime.dynlib.omp_set_max_active_levels(1)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


@cache
def _find_openmp_runtimes() -> list[LibController]:
    return ThreadpoolController().select(prefix=["libgomp", "libiomp", "libomp"]).lib_controllers


@contextmanager
def open_threaded_map() -> Iterator[Callable[..., Iterator]]:
    """Yield a `map` that uses Numba's thread count, for compiled kernels that release the GIL.

    Numba's `parallel=True` is not reproducible: it optimises a loop again when it caches it, so the run
    that compiles the loop rounds differently from later runs.
    """
    if numba.get_num_threads() == 1:
        yield map
    else:
        with ThreadPoolExecutor(numba.get_num_threads()) as pool:
            yield pool.map
