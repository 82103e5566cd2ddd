"""Measure a command's time and peak memory in a new process, including start-up.

A child's peak memory starts at its parent's, so this module and its users import no large library.
"""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

COMMAND = Path(sys.executable).with_name("clinical-topics")


class ResourceUsage(NamedTuple):
    seconds: float
    peak_gb: float  # Summed over the process and its workers, so shared pages count once for each.
    cpu_seconds: float = float("nan")


def measure_process(*command: object, directory: Path | None = None) -> ResourceUsage:
    """Run `command` in `directory`. Its output goes to standard error, to keep it out of the table."""
    has_exited = threading.Event()
    memory_samples = [0]
    start_time = time.perf_counter()
    process = psutil.Process(subprocess.Popen(list(map(str, command)), stdout=sys.stderr, cwd=directory).pid)

    def sample_memory() -> None:
        while not has_exited.wait(0.25):
            with suppress(psutil.NoSuchProcess):
                process_tree = [process, *process.children(recursive=True)]
                memory_samples.append(sum(member.memory_info().rss for member in process_tree))

    threading.Thread(target=sample_memory, daemon=True).start()
    _, status, usage = os.wait4(process.pid, 0)
    has_exited.set()
    if status:
        raise SystemExit(f"{command} failed.")
    peak_gb = max(*memory_samples, usage.ru_maxrss * 1024) / 1e9
    return ResourceUsage(time.perf_counter() - start_time, peak_gb, usage.ru_utime + usage.ru_stime)


def ensure_synthetic_database(directory: Path, patient_count: int, seed: int = 0) -> Path:
    """Return the database of `patient_count` patients in `directory`, writing it if it is absent."""
    if not (database := directory / f"mimic-{patient_count}").exists():
        measure_process(COMMAND, "synth", database, "--patients", patient_count, "--seed", seed)
    return database


def ensure_synthetic_cohort(directory: Path, patient_count: int, seed: int = 0) -> Path:
    """Return that database's `phenotypes-24h` cohort in `directory`, building it if it is absent."""
    if not (cohort := directory / f"cohort-{patient_count}").exists():
        database = ensure_synthetic_database(directory, patient_count, seed)
        measure_process(COMMAND, "cohort", database, "--task", "phenotypes-24h", "--out", cohort)
    return cohort
