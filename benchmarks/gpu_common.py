"""Settings and reporting that the sections of benchmarks/gpu.py share."""

import os
import sys
import traceback
from collections.abc import Callable, Iterator

from printing import print_table

IS_DRY_RUN = bool(os.environ.get("GPU_BENCHMARK_DRY_RUN"))
GPU = "cpu" if IS_DRY_RUN else "cuda"


def print_measurements(header: list[str], measurements: dict[str, Callable[[], list[str]]]) -> None:
    """Print a row for each of `measurements`. If any raised, exit with an error after the last row."""
    failures = []

    def measure_rows() -> Iterator[list[str]]:
        for title, measure in measurements.items():
            try:
                yield [title, *measure()]
            except Exception:
                traceback.print_exc()
                failures.append(title)

    print_table(header, measure_rows())
    if failures:
        sys.exit(f"These rows failed: {', '.join(failures)}.")
