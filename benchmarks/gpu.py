"""Run the GPU tests, then measure the neural models on a GPU and on the host's CPUs.

    python benchmarks/gpu.py [--dry-run] [tests] [throughput] [models] [seeds]

It runs from a clone, on Python 3.12 or later, without installing the package. It needs torch, NumPy, SciPy,
Numba, scikit-learn, transformers with sentence-transformers, and pytest, but no data or weights. Each section
is a process with a timeout, so one that fails does not stop the others. --dry-run checks the benchmark
itself, with tiny inputs and the CPU in place of the GPU.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[1]
SECTIONS = {  # Python's arguments, and the timeout in seconds. The timeouts sum to less than 8 minutes.
    "tests": (["-m", "pytest", "-q", "--tb=short", "tests/gpu"], 100),
    "throughput": (["benchmarks/gpu_throughput.py"], 80),
    "models": (["benchmarks/gpu_fits.py", "models"], 90),
    "seeds": (["benchmarks/gpu_fits.py", "seeds"], 200),
}


def run_section(name: str, is_dry_run: bool) -> bool:
    """Run the section `name`, and return whether it succeeded."""
    arguments, timeout = SECTIONS[name]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests"), os.environ.get("PYTHONPATH", "")]),
        "PYTHONUNBUFFERED": "1",
        "GPU_BENCHMARK_DRY_RUN": "1" if is_dry_run else "",
    }
    print(f"\n## {name}\n", flush=True)
    process = subprocess.Popen([sys.executable, *arguments], cwd=ROOT, env=environment, process_group=0)
    try:
        return process.wait(None if is_dry_run else timeout) == 0
    except subprocess.TimeoutExpired:
        print(f"Stopped after {timeout} s.", flush=True)
        return False
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", choices=list(SECTIONS))
    parser.add_argument("--dry-run", action="store_true")
    options = parser.parse_args()
    if not (options.dry_run or torch.cuda.is_available()):
        sys.exit("This benchmark needs a CUDA GPU, and torch finds none.")
    start_time = time.perf_counter()
    device_name = "No GPU" if options.dry_run else torch.cuda.get_device_name()
    print(f"{device_name}, {os.cpu_count()} cores, torch {torch.__version__}")
    failures = [name for name in options.sections or SECTIONS if not run_section(name, options.dry_run)]
    print(f"\nFinished in {time.perf_counter() - start_time:.0f} s.")
    if failures:
        sys.exit(f"These sections failed: {', '.join(failures)}.")


if __name__ == "__main__":
    main()
