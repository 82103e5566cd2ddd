"""The function of the `evaluate` command."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from clinical_topics.api.inputs import Data, InputReader, PathInput, check_cache_location, split_names
from clinical_topics.api.models import load_config, resolve_config
from clinical_topics.classifiers.base import read_label_names
from clinical_topics.config import Config, TextConfig
from clinical_topics.data import TableInput
from clinical_topics.errors import InputError, TrainingError
from clinical_topics.estimators.constraints import is_integer
from clinical_topics.metrics.thresholds import DEFAULT_TARGET, DEFAULT_TARGETS, OperatingTargets
from clinical_topics.model_selection import Splitter
from clinical_topics.report import StudyReport
from clinical_topics.report.review import write_error_page
from clinical_topics.report.review.errors import remove_error_page
from clinical_topics.report.review.records import MAX_DOCUMENTS
from clinical_topics.study import (
    check_models,
    collect_results,
    connect_cluster,
    list_text_models,
    open_folder,
    plan_study,
    read_features,
    run_study,
    validate_predictors,
)
from clinical_topics.study.classification.error_sample import select_reviewed_fit
from clinical_topics.study.design_columns import Cut
from clinical_topics.study.plan import Models
from clinical_topics.study.runner import ProgressCallback
from clinical_topics.study.split_file import SplitSource
from clinical_topics.topics.names_file import NamesFile

DEFAULT_MODELS = ("hddm", "hddm-guided", "lda", "tfidf", "nblr")
logger = logging.getLogger(__name__)


def evaluate(
    data: Data,
    models: Models | str | None = None,
    *,
    output_directory: PathInput | None = None,
    seeds: int | None = None,
    split: SplitSource = None,
    split_by: str | None = None,
    folds: int | None = None,
    split_time: str | None = None,
    test_from: Cut | None = None,
    cv: Splitter | None = None,
    subgroups: str | Sequence[str] | None = None,
    learning_curve: bool = False,
    features: TableInput | None = None,
    feature_columns: str | Sequence[str] | None = None,
    floors: bool = True,
    head: str | None = None,
    target_sensitivity: float = DEFAULT_TARGET,
    target_specificity: float = DEFAULT_TARGET,
    predictor: PathInput | Sequence[PathInput] | None = None,
    new_patients: bool = False,
    names: PathInput | None = None,
    review_errors: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    device: str | None = None,
    terminology: PathInput | None = None,
    mentions: Any = None,
    config: Config | PathInput | None = None,
    encoder: str | None = None,
    cache: PathInput | None = None,
    on_progress: ProgressCallback | None = None,
    **input_options: Any,
) -> StudyReport:
    """Compare models over repeated splits by patient, or validate saved predictors on new data.

    Parameters
    ----------
    data : Dataset, path or DataFrame
        The documents and their labels.
    models : list, dict or str, default=("hddm", "hddm-guided", "lda", "tfidf", "nblr")
        Model names, unfitted estimators or scikit-learn text pipelines. The keys of a dict name them in the
        report. A list of values for a parameter is a grid, searched on each split's validation set. "paper"
        stands for lda, hlda, bertopic+umls, bilstm, hbert and hddm, and needs `terminology`.
    output_directory : path, optional
        Receives the report and the finished fits, from which a later call resumes. By default, nothing is
        kept on disk.
    seeds : int, default=30
        The number of random 80/10/10 splits.
    split : path, DataFrame or sequence of str, optional
        One fixed split: a table of patient and part, or "train", "validation" or "test" for each row.
    split_by : str, optional
        A column of sites. Each site is the test set once, for models trained on the other sites.
    folds : int, optional
        With `split_by`, the number of folds of whole sites. By default, one per site for up to 30 sites and
        otherwise 10, or fewer so that each has 30 patients.
    split_time : str, optional
        A column of calendar dates or years. Models train on earlier patients and are tested on later ones.
    test_from : str, int or date, default="20%"
        With `split_time`, the start of the test period: a date, a year, or the latest share of the patients.
    cv : Splitter, optional
        Another design, in place of `seeds` and `split`.
    subgroups : str or sequence of str, optional
        Columns by which to report, besides sex, age, ethnicity, insurance, care unit and record system.
        Numbers with over 12 values are binned near their quartiles, dates by year, and ages at 18, 45, 65 and
        80. Ethnicities that begin with White, Black, Hispanic or Asian are merged under that word, and
        declined or unobtainable ones are Unknown. The 12 commonest categories with at least 11 patients are
        kept, and the rest are "Other or rare".
    learning_curve : bool, default=False
        Whether to fit each model on an eighth, a quarter and half of the training patients too.
    features : path or DataFrame, optional
        Tabular features by id, such as vital signs. They are tried alone and beside each featurizer, which
        `nblr`, `bilstm`, `hbert` and `stack` are not. See `read_features`.
    feature_columns : sequence of str, optional
        The columns of `features` to use. "lab_*" is a pattern.
    floors : bool, default=True
        Whether to fit the reference models, on demographics and on the amount of text.
    head : {"logistic", "logistic-unscaled", "lightgbm"}, default="logistic"
        The classifier that follows each featurizer. To keep two reports, use two output directories.
    target_sensitivity, target_specificity : float, default=0.9
        Each validation set chooses one threshold for this sensitivity, and one for this specificity. The
        report gives the test-set sensitivity, specificity, PPV and NPV at both. A change refits nothing.
        At 0.9 they are the 10th percentile of the probabilities of the positive rows, and the 90th of the
        negative rows. A `predictor` has those that `train` saved, for 0.9. One is undefined if its class had
        fewer than 11 validation rows.
    predictor : path or sequence of paths, optional
        Fit nothing, and test the predictors saved in these directories.
    new_patients : bool, default=False
        With `predictor`, declares that no patient of `data` was trained on, so that equal ids only coincide.
    names : path, optional
        A names file that `write_topic_names` wrote for this study, to rename and hide the report's topics.
    review_errors : int, optional
        Draw up to this many errors, at most 1,000, on the first test set into a chart-review page,
        `restricted/index.html` in `output_directory`. They are those of the first model that reads only text,
        or of the first `predictor`. A larger sample includes a smaller one. A resumed study repeats that one
        fit.
    jobs : int, optional
        The maximum number of concurrent fits. By default, the number of usable cores. Results do not depend
        on it.
    scheduler : str, optional
        The address of a Dask scheduler that runs the fits.
    device : str, optional
        "cpu", "cuda" or "cuda:N", for the models that train with PyTorch.
    terminology : path, optional
        The terminology of the models whose names end in +umls.
    mentions : path, DataFrame or Mentions, optional
        An external linker's output, for the models whose names end in +umls.
    config : path or Config, optional
        A TOML file of settings, or "paper" for the papers'. With `predictor`, it may hold only `exclude`
        under [text], which keeps words out of the report.
    encoder : str, optional
        With `predictor`, the new location of its encoder, or a file of vectors for these texts.
    cache : path, optional
        A directory that keeps embeddings between runs. It holds row-level data. By default it is
        `restricted/cache` in `output_directory`, and with `predictor` there is none.
    on_progress : callable, optional
        Receives a `Progress` at the start and after each fit.
    **input_options
        Arguments of `read_dataset`, if `data` is not a Dataset.

    Returns
    -------
    StudyReport
        The report's tables as DataFrames, its conclusion and its forest plot.

    Examples
    --------
    >>> import polars as pl
    >>> texts = [f"{'chest pain' if index % 2 else 'dry cough'} {index}" for index in range(200)]
    >>> notes = pl.DataFrame({"text": texts, "angina": [0, 1] * 100})
    >>> evaluate(notes, {"words": "tfidf"}, labels="angina", seeds=2).auc["model", "auc"].row(0)
    ('words', 1.0)
    """
    reader = InputReader(data, input_options, mentions)
    check_cache_location(cache, output_directory)
    _check_review_errors(review_errors, output_directory)
    if feature_columns and features is None:
        raise InputError("--feature-columns names columns of a table. Pass the table as --features FILE.")
    targets = OperatingTargets(target_sensitivity, target_specificity)
    design: dict[str, Any] = {
        "split_by": split_by,
        "folds": folds,
        "split_time": split_time,
        "test_from": test_from,
    }
    if predictor:
        if targets != DEFAULT_TARGETS:
            raise InputError(
                "--predictor uses the thresholds saved with it, for 90% sensitivity and 90% specificity. "
                "Leave out --target-sensitivity and --target-specificity."
            )
        fit_options = {"models": models, "seeds": seeds, "cv": cv, "features": features, "head": head}
        fit_options |= {"jobs": jobs, "scheduler": scheduler, "device": device, "names": names}
        fit_options |= design | {"learning_curve": learning_curve or None}
        if flags := [name.replace("_", "-") for name, value in fit_options.items() if value is not None]:
            raise InputError(f"--predictor tests a saved predictor and fits nothing. Leave out --{flags[0]}.")
        return _validate_externally(
            reader,
            _list_predictor_directories(predictor),
            output_directory,
            review_errors,
            exclude=_get_excluded_words(load_config(config)),
            split=split,
            terminology=terminology,
            encoder=encoder,
            cache=cache,
            new_patients=new_patients,
            subgroups=subgroups,
        )
    if new_patients:
        raise InputError("--new-patients goes with --predictor. Leave it out.")
    if encoder:
        raise InputError("--encoder goes with --predictor. For a study, set `encoder` in the --config file.")

    models = split_names(models) if isinstance(models, str) else DEFAULT_MODELS if models is None else models
    config = resolve_config(
        config, list_text_models(models), reader, device=device, terminology=terminology, head=head
    )
    check_models(models, config, has_features=features is not None)  # Before the slow read of the input.
    names_file = None if names is None else NamesFile.read(names)
    with connect_cluster(scheduler) as cluster:
        dataset = reader.read_dataset()
        table = None if features is None else read_features(features, dataset, feature_columns)
        study = plan_study(
            dataset,
            models,
            seeds,
            config,
            cache,
            split=split,
            features=table,
            floors=floors,
            cv=cv,
            subgroups=subgroups,
            learning_curve=learning_curve,
            **design,
        )
        reviewed_fit = select_reviewed_fit(study) if review_errors else None
        with _open_output_directory(output_directory) as path, open_folder(path, study) as directory:
            classifier = run_study(directory, jobs, on_progress, cluster, returned_fit=reviewed_fit)
            report_directory = None if output_directory is None else directory.report
            results = collect_results(directory, names_file, targets)
            report = StudyReport.from_results(results, report_directory)
            remove_error_page(directory)
            if review_errors and reviewed_fit and classifier:
                if names_file and (topic_model := classifier.get_topic_model()):
                    names_file.apply_matching_rows(topic_model)
                page = write_error_page(directory, reviewed_fit.model, classifier, review_errors)
                report = replace(report, review_path=page)
    return report


def _check_review_errors(review_errors: int | None, output_directory: PathInput | None) -> None:
    if review_errors is None:
        return
    if not is_integer(review_errors) or review_errors > MAX_DOCUMENTS:
        raise InputError(
            f"--review-errors must be an integer from 1 to {MAX_DOCUMENTS:,}, not {review_errors!r}."
        )
    if output_directory is None:
        raise InputError("review_errors writes a page into the study's directory. Pass output_directory.")


@contextmanager
def _open_output_directory(output_directory: PathInput | None) -> Iterator[PathInput]:
    """Yield `output_directory`, or else a temporary one, whose files a failed fit's error does not cite."""
    if output_directory is not None:
        yield output_directory
        return
    with TemporaryDirectory() as path:
        try:
            yield path
        except TrainingError as error:
            fit_error = error.__cause__ if isinstance(error.__cause__, TrainingError) else error
            raise fit_error from fit_error.__cause__


def _list_predictor_directories(predictor: PathInput | Sequence[PathInput]) -> list[Path]:
    predictors: Sequence[Any] = predictor if isinstance(predictor, list | tuple) else [predictor]
    if not all(isinstance(each, str | PathLike) for each in predictors):
        raise InputError("predictor must be a directory or a list of them. Save a fitted predictor first.")
    return [Path(each) for each in predictors]


def _get_excluded_words(config: Config) -> tuple[str, ...]:
    """Return `text.exclude`, the only setting that applies to an external validation."""
    if config != Config(TextConfig(exclude=config.text.exclude)):
        raise InputError(
            "--predictor tests a saved predictor and fits nothing. Leave out --config, or keep only "
            "`exclude` under [text] in it, to hide words from the report."
        )
    return config.text.exclude


def _validate_externally(
    reader: InputReader,
    directories: list[Path],
    output_directory: PathInput | None,
    review_errors: int | None,
    **options: Any,
) -> StudyReport:
    label_names = [name for directory in directories for name in read_label_names(directory)]
    dataset = reader.read_dataset(predictor_labels=label_names)
    results = validate_predictors(dataset, directories, mentions=reader.mentions, **options)
    if output_directory is None:
        report = StudyReport.from_results(results)
    else:
        with open_folder(output_directory, results.study) as study_directory:
            report = StudyReport.from_results(results, study_directory.report)
            study_directory.write_manifest()
            remove_error_page(study_directory)
            if review_errors and (validation := results.study.external_validation):
                name, classifier = next(iter(validation.predictors.items()))
                page = write_error_page(study_directory, name, classifier, review_errors)
                report = replace(report, review_path=page)
    logger.info(f"Tested on {len(results.study.ids):,} of the {len(dataset):,} {dataset.source.unit}s.")
    for (_, previous_count, _), (step, row_count, _) in pairwise(results.study.attrition.rows()):
        logger.info(f"  {step}: {row_count:,} ({previous_count - row_count:,} excluded)")
    return report
