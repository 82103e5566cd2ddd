"""The output directory of a study: run its jobs, and read their saved results."""

import hashlib
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clinical_topics.classifiers.base import Classifier
from clinical_topics.errors import InputError
from clinical_topics.metrics.thresholds import OperatingTargets, select_thresholds
from clinical_topics.model_selection.splitter import SUBSET_NAMES, Split
from clinical_topics.storage import check_output_directory, read_manifest, stage_file
from clinical_topics.study.classification.design import Study
from clinical_topics.study.classification.fit_job import REPORTED_SEED, ClassificationJob
from clinical_topics.study.dask_backend import DaskBackend
from clinical_topics.study.jobs import CacheKey, FitId
from clinical_topics.study.result_cache import MODEL_DIRECTORY, ResultCache, describe_fit, format_entry_name
from clinical_topics.study.run_directory import lock_directory, write_root_manifest
from clinical_topics.study.runner import ProgressCallback, run_jobs
from clinical_topics.topics import TopicModel

logger = logging.getLogger(__name__)

_KIND = "study"
_EXCLUDED_WORDS_FILE = "excluded_words.json"
_MAX_SMALL_STUDY_SIZE = 50_000  # Rows x labels x seeds.


class StudyDirectory:
    """The locked output directory of a study, as `open_folder` yields it.

    Attributes
    ----------
    study : Study
        The plan.
    report : Path
        The directory for `write_report`.
    restricted : Path
        The directory of row-level files.
    """

    def __init__(self, root: Path, restricted: Path, study: Study) -> None:
        self.root = root
        self.report = root / "report"
        self.restricted = restricted
        self.study = study.with_default_cache(restricted)
        self.cache = ResultCache(restricted, self.study)
        table_hashes = {
            name: hashlib.sha256(table.write_csv().encode()).hexdigest()
            for name, table in study.tables.items()
        }
        self.jobs = {fit_id: _make_job(study, fit_id, table_hashes) for fit_id in study.fit_ids}

    def open_learning_curve(self) -> dict[float, StudyDirectory]:
        """Return, for each fraction of the learning curve, this directory with the fits of that size."""
        estimators = {name: self.study.estimators[name] for name in self.study.models}
        return {
            fraction: StudyDirectory(
                self.root, self.restricted, replace(self.study, splits=splits, estimators=estimators)
            )
            for fraction, splits in self.study.learning_curve_splits.items()
        }

    def read_scores(self, fit_id: FitId) -> NDArray[np.float64]:
        """Return calibrated log odds, test rows by labels. A label that could not be fitted is NaN."""
        return self._read_predictions(fit_id, "score")

    def read_probabilities(self, fit_id: FitId) -> NDArray[np.float64]:
        return self._read_predictions(fit_id, "probability")

    def read_thresholds(self, fit_id: FitId, targets: OperatingTargets) -> NDArray[np.float64]:
        """Return the thresholds that meet `targets` on the fit's validation set, with shape (2, labels)."""
        probabilities = self.cache.read_validation_columns(self._get_key(fit_id))[:, 1:].to_numpy()
        y = self.study.labels.values[self.study.splits[fit_id.seed].validation]
        return select_thresholds(y, probabilities, targets)

    def read_grid_choices(self) -> pl.DataFrame:
        """Return the value, as JSON, that each seed's validation set selected for each grid parameter."""
        rows = [
            (fit_id.model, fit_id.seed, parameter, json.dumps(value))
            for fit_id in self.jobs
            for parameter, value in self.cache.read_metadata(self._get_key(fit_id))["best_params"].items()
        ]
        return pl.DataFrame(rows, {"model": str, "seed": int, "parameter": str, "value": str}, orient="row")

    def load_topic_model(self, fit_id: FitId) -> TopicModel | None:
        key = self._get_key(fit_id)
        return self.cache.load_model(key, fit_id.model) if self.cache.has_nested_model(key) else None

    def write_manifest(self) -> None:
        """Record the finished study: the set of each row in each seed, and the cache entries that it used."""
        metadata = self.study.get_metadata()
        if not self.study.external_validation:
            ids = self.study.ids
            subsets = {
                f"seed_{seed}": _get_subset_names(split, len(ids))
                for seed, split in enumerate(self.study.splits)
            }
            with stage_file(self.restricted / "splits.parquet") as path:
                pl.DataFrame({"id": ids} | subsets).write_parquet(path)
            metadata["results"] = {
                name: [self._get_key(FitId(name, seed)).name for seed in metadata["seeds"]]
                for name in self.study.estimators
            }
        self._write_excluded_words()
        write_root_manifest(self.root, _KIND, **metadata)

    def _write_excluded_words(self) -> None:
        """Record the words that the report omits. They may be names, so the file is restricted."""
        if not self.study.excluded_words:
            (self.restricted / _EXCLUDED_WORDS_FILE).unlink(missing_ok=True)
            return
        with stage_file(self.restricted / _EXCLUDED_WORDS_FILE) as path:
            path.write_text(json.dumps(self.study.excluded_words), encoding="utf-8")

    def _get_key(self, fit_id: FitId) -> CacheKey:
        return self.jobs[fit_id].cache_keys[0]

    def _read_predictions(self, fit_id: FitId, prefix: str) -> NDArray[np.float64]:
        columns = self.cache.read_test_columns(self._get_key(fit_id))
        return np.column_stack([columns[f"{prefix}: {name}"].to_numpy() for name in self.study.labels.names])


def list_topic_model_directories(root: Path) -> dict[str, Path]:
    """Return by model name the saved topic models that the report of the study in `root` describes."""
    entries = read_manifest(root, _KIND).get("results", {})
    paths = {
        name: root / "restricted/results" / names[REPORTED_SEED] / MODEL_DIRECTORY
        for name, names in entries.items()
    }
    return {name: path for name, path in paths.items() if path.is_dir()}


def read_excluded_words(root: Path) -> list[str]:
    """Return the words that the report of the study in `root` omits, even if a model has them."""
    path = root / "restricted" / _EXCLUDED_WORDS_FILE
    return json.loads(path.read_bytes()) if path.exists() else []


def _make_job(study: Study, fit_id: FitId, table_hashes: dict[str, str]) -> ClassificationJob:
    spec = study.model_specs[fit_id.model]
    fields = describe_fit(study, fit_id) | {
        "model": fit_id.model,
        "table": table_hashes.get(spec.table or ""),
    }
    is_small = study.labels.values.size * len(study.splits) <= _MAX_SMALL_STUDY_SIZE
    is_fast = is_small and (spec.text_model is None or study.estimators[fit_id.model].name == "tfidf")
    return ClassificationJob(
        fit_id=fit_id,
        cache_keys=(CacheKey("results", format_entry_name(fit_id.model, fields), "result", fields),),
        is_slow=not is_fast and fit_id.model not in study.reference_models,
        keeps_topic_model=fit_id.seed == REPORTED_SEED and spec.table is None,
    )


def _get_subset_names(split: Split, row_count: int) -> pl.Series:
    """Return the name of each row's set, or null for a row that is in none."""
    names = pl.repeat(None, row_count, dtype=pl.String, eager=True)
    for name, rows in zip(SUBSET_NAMES, split, strict=True):
        names.scatter(rows, name)
    return names


@contextmanager
def open_folder(root: str | PathLike[str], study: Study) -> Iterator[StudyDirectory]:
    """Lock the output directory of a study.

    Parameters
    ----------
    root : path
        A directory that is new, empty, or the output of an earlier study, whose fits are then reused.
    study : Study
        The result of `plan_study`.

    Yields
    ------
    StudyDirectory
        The argument of `run_study` and `collect_results`.

    Notes
    -----
    A directory that another run has locked is refused. The lock ends with the process that holds it.

    Each fit is saved under a key of its model, seed and settings, the input's content, the split, the
    package versions and the source code that computes it. Older fits stay in `restricted/results/` until you
    delete them, and `manifest.json` lists those of the latest run. `report/` is that of the last run that
    finished. `restricted/` also has any excluded words, in `excluded_words.json`. Only its owner can read it,
    and git ignores it.

    Examples
    --------
    >>> from clinical_topics.data import read_dataset
    >>> from clinical_topics.study import plan_study
    >>> frame = pl.DataFrame({"text": [f"note {index}" for index in range(40)], "aki": [0, 1] * 20})
    >>> with open_folder("study", plan_study(read_dataset(frame, labels=["aki"]), ["tfidf"], 1)) as directory:
    ...     print(directory.report.as_posix())
    study/report
    """
    root = Path(root)
    with lock_directory(root, _KIND) as restricted:
        if study.external_validation and "results" in read_manifest(root, _KIND):
            raise InputError(
                f"{root} holds a study over seeds, whose report would be replaced. Choose another --out."
            )
        directory = StudyDirectory(root, restricted, study)
        check_output_directory(directory.report, "report")
        yield directory


def run_study(
    directory: StudyDirectory,
    jobs: int | None = None,
    on_progress: ProgressCallback | None = None,
    cluster: DaskBackend | None = None,
    *,
    returned_fit: FitId | None = None,
) -> Classifier | None:
    """Run and save the fits that the output directory does not contain yet.

    Parameters
    ----------
    directory : StudyDirectory
        The result of `open_folder`.
    jobs : int, optional
        The maximum number of concurrent fits. By default, the number of usable cores.
    on_progress : callable, optional
        Called with a `Progress` at the start and after each fit.
    cluster : DaskBackend, optional
        The result of `connect_cluster`, in place of local processes.
    returned_fit : FitId, optional
        A fit to run even if it is saved. Its predictions replace the saved ones.

    Returns
    -------
    Classifier or None
        The fitted classifier of `returned_fit`.

    Examples
    --------
    >>> from clinical_topics.data import read_dataset
    >>> from clinical_topics.study import plan_study
    >>> frame = pl.DataFrame({"text": [f"note {index}" for index in range(40)], "aki": [0, 1] * 20})
    >>> with open_folder("study", plan_study(read_dataset(frame, labels=["aki"]), ["tfidf"], 1)) as directory:
    ...     run_study(directory)
    """
    all_jobs = [replace(job, returns_estimator=job.fit_id == returned_fit) for job in directory.jobs.values()]
    classifiers = run_jobs(all_jobs, directory.cache, jobs, on_progress, cluster)
    for fraction, subset in directory.open_learning_curve().items():
        logger.info(f"Learning curve: fitting on {fraction:.1%} of the training patients.")
        subset_jobs = [replace(job, keeps_topic_model=False) for job in subset.jobs.values()]
        run_jobs(subset_jobs, subset.cache, jobs, on_progress, cluster)
    directory.write_manifest()
    return None if returned_fit is None else classifiers[returned_fit]
