"""The chart-review page of a study's errors."""

from pathlib import Path

from clinical_topics.classifiers.base import Classifier
from clinical_topics.report.review.write import write_review_page
from clinical_topics.study import StudyDirectory
from clinical_topics.study.classification.error_sample import sample_errors
from clinical_topics.study.classification.fit_job import REPORTED_SEED

_PAGE_FILE = "index.html"


def remove_error_page(directory: StudyDirectory) -> None:
    """Delete the page of an earlier run, whose errors need not be those of the current report."""
    (directory.restricted / _PAGE_FILE).unlink(missing_ok=True)


def write_error_page(
    directory: StudyDirectory, model_name: str, classifier: Classifier, max_count: int
) -> Path:
    """Write up to `max_count` test-set errors of `classifier` to restricted/index.html in `directory`."""
    study = directory.study
    sample = sample_errors(study, classifier, max_count)
    seed = f" of seed {REPORTED_SEED}" if len(study.splits) > 1 else ""
    description = (
        f"Errors only: {sample.sample_size:,} of the {sample.error_count:,} made at the default thresholds "
        f"on the {sample.test_size:,} test {study.source.unit}s{seed}."
    )
    if sample.sample_size < sample.error_count:
        description += " They were drawn evenly from each outcome's false positives and false negatives."
    path = directory.restricted / _PAGE_FILE
    write_review_page(
        path,
        sample.documents,
        predictor=classifier,
        source=study.source,
        id_column=study.ids.name,
        model_name=model_name,
        description=description,
    )
    return path
