"""The function of the `demo` command."""

import logging
from pathlib import Path

from clinical_topics.api.evaluation import evaluate
from clinical_topics.api.inputs import PathInput
from clinical_topics.cohort import build_cohort
from clinical_topics.config import Config
from clinical_topics.report import StudyReport
from clinical_topics.study.runner import ProgressCallback
from clinical_topics.synthetic import write_database

TASKS = ("phenotypes-24h", "los-48h")
MODELS = ("hddm", "lda", "tfidf")
REVIEW_ERRORS = {"phenotypes-24h": 50}
# The synthetic notes have few themes, and would leave many of the default 128 topics unused.
CONFIG = Config(models={"hddm": {"topics": [8, 16, 32]}, "lda": {"topics": 32}})
logger = logging.getLogger(__name__)


def run_demo(
    output_directory: PathInput = "demo",
    *,
    patients: int = 4000,
    seeds: int = 5,
    on_progress: ProgressCallback | None = None,
) -> dict[str, StudyReport]:
    """Write a synthetic database, build two cohorts from it, and evaluate hddm, lda and tfidf on each.

    Parameters
    ----------
    output_directory : path, default="demo"
        Receives the database, the cohorts and the studies.
    patients : int, default=4000
        The number of synthetic patients.
    seeds : int, default=5
        The number of random splits.
    on_progress : callable, optional
        As for `evaluate`.

    Returns
    -------
    dict
        A `StudyReport` for each task. The first has a chart-review page of hddm's errors, `review_path`.

    Examples
    --------
    >>> list(run_demo("demo", patients=150, seeds=1))
    ['phenotypes-24h', 'los-48h']
    """
    logger.warning(
        f"This demo is synthetic: {patients:,} generated patients, and {seeds} seeds where a study uses 30. "
        "Its AUCs say nothing about real patients."
    )
    directory = Path(output_directory)
    write_database(directory / "mimic", patients)
    reports = {}
    for task in TASKS:
        logger.info(f"Task: {task}")
        cohort = directory / f"{task}-cohort"
        build_cohort(directory / "mimic", task, cohort)
        reports[task] = evaluate(
            cohort,
            MODELS,
            output_directory=directory / task,
            seeds=seeds,
            review_errors=REVIEW_ERRORS.get(task),
            config=CONFIG,
            on_progress=on_progress,
        )
    return reports
