"""Compare OMOP cohorts with MIMIC's, and time one of 2 million notes.

python benchmarks/omop.py demo OMOP_DEMO NATIVE_DEMO   The MIMIC-IV demo in its two forms.
python benchmarks/omop.py speed DIRECTORY              DIRECTORY caches the synthetic database.
"""

import resource
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from full_size import BASELINE_SCAN_SCRIPT, PATIENT_COUNT
from printing import print_table
from processes import COMMAND, measure_process

type Rows = Iterator[list[str]]
# The demo's ETL codes five admissions as clinic visits, and elective ones as 9201 or 8883. The native tables
# count Neuro Stepdown and Neuro Intermediate as ICUs.
DEMO_SETTINGS = """
[omop]
overnight_concepts = [38004207]
elective_concepts = [9201, 8883]
icu_care_sites = {care_sites}
"""
TASKS = ["phenotypes-24h", "los-48h", "mortality-24h", "readmission-30d"]


def build_labels(database: Path, task_text: str) -> dict[int, set[str]]:
    """Return the labels of each stay by its admission id."""
    import polars as pl

    from clinical_topics import build_cohort

    with tempfile.TemporaryDirectory() as directory:
        task = Path(directory, "task.toml")
        task.write_text(task_text)
        build_cohort(database, task, Path(directory, "cohort"))
        stays = pl.read_parquet(Path(directory, "cohort", "stays.parquet"))
    return {admission: set(labels) for admission, labels in stays["hadm_id", "labels"].rows()}


def compare_demos(omop: Path, native: Path) -> Rows:
    import polars as pl

    yield ["Task", "Unit", "Native", "OMOP", "Only native", "Only OMOP", "Labels in both", "Lost", "Gained"]
    visits = pl.read_csv(omop / "visit_occurrence.csv")
    native_ids = dict(visits.select("visit_occurrence_id", pl.col("visit_source_value").str.slice(9)).rows())
    sites = pl.read_csv(omop / "care_site.csv")
    stepdown_sites = sites.filter(pl.col("care_site_name").is_in(["Neuro Stepdown", "Neuro Intermediate"]))
    settings = DEMO_SETTINGS.format(care_sites=stepdown_sites["care_site_id"].to_list())
    for task, unit in [*((task, "icu") for task in TASKS), *((TASKS[i], "admission") for i in (0, 2, 3))]:
        text = f'extends = "{task}"\n[stays]\nunit = "{unit}"\n{settings}'
        expected = build_labels(native, text)
        actual = {int(native_ids[visit]): labels for visit, labels in build_labels(omop, text).items()}
        common = expected.keys() & actual.keys()
        counts = [
            len(expected),
            len(actual),
            len(expected.keys() - common),
            len(actual.keys() - common),
            sum(len(expected[key] & actual[key]) for key in common),
            sum(len(expected[key] - actual[key]) for key in common),
            sum(len(actual[key] - expected[key]) for key in common),
        ]
        yield [f"`{task}`", unit, *map(str, counts)]


def measure_with_cpu_time(*command: object) -> tuple[float, float, float]:
    """Return the seconds, CPU seconds and peak gigabytes of `command`."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    usage = measure_process(*command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, usage.peak_gb


def benchmark_speed(directory: Path) -> Rows:
    yield ["Job", "Seconds", "CPU seconds", "Peak GB", "Times the scan"]
    if not (database := directory / f"omop-{PATIENT_COUNT}").exists():
        measure_process(COMMAND, "synth", database, "--patients", PATIENT_COUNT, "--format", "omop")
    scan = measure_with_cpu_time(
        sys.executable, "-c", BASELINE_SCAN_SCRIPT.replace("(text)", "(note_text)"), database / "note.csv.gz"
    )
    with tempfile.TemporaryDirectory() as output:
        cohort = measure_with_cpu_time(
            COMMAND, "cohort", database, "--task", TASKS[0], "--out", Path(output, "out")
        )
    for job, (seconds, cpu_seconds, peak_gb) in {"Bare DuckDB scan": scan, f"`{TASKS[0]}`": cohort}.items():
        yield [job, f"{seconds:.1f}", f"{cpu_seconds:.1f}", f"{peak_gb:.2f}", f"{seconds / scan[0]:.2f}"]


BENCHMARKS = {"demo": compare_demos, "speed": benchmark_speed}

if __name__ == "__main__":
    rows = BENCHMARKS[sys.argv[1]](*map(Path, sys.argv[2:]))
    print_table(next(rows), rows)
