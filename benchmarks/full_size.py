"""Time cohorts and studies on synthetic databases of 0.1, 1 and 10 times the size of MIMIC-III.

python benchmarks/full_size.py DIRECTORY cohorts|one_seed|study|short_study|growth

DIRECTORY caches the databases.
"""

import json
import statistics
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from printing import print_table
from processes import (
    COMMAND,
    ResourceUsage,
    ensure_synthetic_cohort,
    ensure_synthetic_database,
    measure_process,
)

type Rows = Iterator[list[str]]
PATIENT_COUNT = 46_520
DEFAULT_MODELS = "hddm,hddm-guided,lda,tfidf,nblr"
TASKS = ["phenotypes-24h", "los-48h", "mortality-24h", "readmission-30d", "physician-notes"]
# DuckDB's parallel reader rejects the file, as it does many with multi-line fields.
# The memory limit equals that of `cohort`. Without one, the scan retains every buffer and is slower.
BASELINE_SCAN_SCRIPT = """
import sys, duckdb
duckdb.execute("SET memory_limit = '2GB'")
notes = duckdb.read_csv(sys.argv[1], all_varchar=True, parallel=False)
notes.aggregate("count(*), sum(strlen(text))").fetchall()
"""


def measure_command(*arguments: object) -> ResourceUsage:
    with tempfile.TemporaryDirectory() as directory:
        return measure_process(COMMAND, *arguments, "--out", Path(directory, "out"))


def format_usage(usage: ResourceUsage) -> list[str]:
    return [f"{usage.seconds:,.1f}", f"{usage.peak_gb:.2f}"]


def benchmark_cohorts(directory: Path) -> Rows:
    yield ["Job", "Seconds", "Peak GB", "Times the scan"]
    database = ensure_synthetic_database(directory, PATIENT_COUNT)
    baseline = measure_process(sys.executable, "-c", BASELINE_SCAN_SCRIPT, database / "NOTEEVENTS.csv.gz")
    yield ["Bare DuckDB scan", *format_usage(baseline), "1.00"]
    for task in TASKS:
        usage = measure_command("cohort", database, "--task", task)
        yield [f"`{task}`", *format_usage(usage), f"{usage.seconds / baseline.seconds:.2f}"]


def benchmark_one_seed(directory: Path) -> Rows:
    yield ["Job", "Seconds", "Peak GB", "Times `evaluate`"]
    cohort = ensure_synthetic_cohort(directory, PATIENT_COUNT)
    usage = measure_command("evaluate", cohort, "--models", "hddm", "--seeds", 1)
    yield ["`evaluate --models hddm --seeds 1`", *format_usage(usage), "1.0"]
    baseline = measure_process(sys.executable, Path(__file__).with_name("gensim_pipeline.py"), cohort)
    ratio = baseline.seconds / usage.seconds
    yield ["`CountVectorizer`, gensim and scikit-learn", *format_usage(baseline), f"{ratio:.1f}"]


def evaluate_models(cohort: Path, models: str, seed_count: int, output_directory: Path) -> ResourceUsage:
    options = "--models", models, "--seeds", seed_count, "--out", output_directory
    return measure_process(COMMAND, "evaluate", cohort, *options)


def read_fit_seconds(study: Path) -> dict[str, float]:
    """Return each model's median duration. A step that models share counts for the first that needs it."""
    entries = json.loads((study / "manifest.json").read_bytes())["results"]
    return {
        model: statistics.median(
            json.loads((study / "restricted/results" / name / "manifest.json").read_bytes())["seconds"]
            for name in names
        )
        for model, names in entries.items()
    }


def benchmark_study(directory: Path, seed_count: int) -> Rows:
    """Fit three models, then resume with all the defaults.

    The total exceeds one run of the defaults, which would start, learn each split's terms and report once.
    """
    yield ["Models", "Seeds", "Minutes", "Peak GB", "Median seconds per new fit, on one core"]
    cohort = ensure_synthetic_cohort(directory, PATIENT_COUNT)
    usages = []
    listed_models: set[str] = set()

    def format_row(title: str, usage: ResourceUsage, fits: str) -> list[str]:
        return [title, str(seed_count), f"{usage.seconds / 60:.1f}", f"{usage.peak_gb:.2f}", fits]

    with tempfile.TemporaryDirectory() as scratch_directory:
        study = Path(scratch_directory, "study")
        for models, note in ("hddm,lda,tfidf", ""), (DEFAULT_MODELS, ", resuming that study"):
            usages.append(evaluate_models(cohort, models, seed_count, study))
            seconds = read_fit_seconds(study)
            fits = ", ".join(f"`{name}` {seconds[name]:.1f}" for name in seconds if name not in listed_models)
            listed_models.update(seconds)
            yield format_row(f"`{models}`{note}", usages[-1], fits)
    total = ResourceUsage(sum(usage.seconds for usage in usages), max(usage.peak_gb for usage in usages))
    yield format_row("Both runs", total, "")


def benchmark_growth(directory: Path) -> Rows:
    yield ["Patients", "`cohort`, s", "Peak GB", "`evaluate`, s", "Peak GB", "`hddm`, s", "`tfidf`, s"]
    for patient_count in (PATIENT_COUNT // 10, PATIENT_COUNT, PATIENT_COUNT * 10):
        database = ensure_synthetic_database(directory, patient_count)
        cohort = directory / f"cohort-{patient_count}"
        cohort_usage = measure_process(COMMAND, "cohort", database, "--task", TASKS[0], "--out", cohort)
        with tempfile.TemporaryDirectory() as scratch_directory:
            study = Path(scratch_directory, "study")
            study_usage = evaluate_models(cohort, "hddm,tfidf", 1, study)
            fits = [f"{read_fit_seconds(study)[model]:.1f}" for model in ("hddm", "tfidf")]
        yield [f"{patient_count:,}", *format_usage(cohort_usage), *format_usage(study_usage), *fits]


BENCHMARKS = {
    "cohorts": benchmark_cohorts,
    "one_seed": benchmark_one_seed,
    "study": partial(benchmark_study, seed_count=30),
    "short_study": partial(benchmark_study, seed_count=4),
    "growth": benchmark_growth,
}

if __name__ == "__main__":
    for name in sys.argv[2:]:
        rows = BENCHMARKS[name](Path(sys.argv[1]))
        print_table(next(rows), rows)
