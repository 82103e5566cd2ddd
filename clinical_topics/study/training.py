"""Fit a single model on a dataset, as the `fit` and `train` commands do."""

import logging
from os import PathLike

import numpy as np

from clinical_topics.classifiers.base import Classifier
from clinical_topics.data import Dataset
from clinical_topics.errors import InputError
from clinical_topics.estimators.base import BaseTextEstimator
from clinical_topics.estimators.featurizer import Featurizer
from clinical_topics.estimators.targets import has_both_classes
from clinical_topics.model_selection import PredefinedSplit
from clinical_topics.model_selection.predefined_split import TRAIN
from clinical_topics.study.devices import reserve_device
from clinical_topics.study.jobs import fit_on_split
from clinical_topics.study.row_selection import (
    Criterion,
    build_split_criteria,
    find_rows_with_text,
    has_text,
    select_labeled_rows,
    select_rows,
)
from clinical_topics.study.split_file import SplitSource, resolve_training_split
from clinical_topics.study.training_overlap import record_patients
from clinical_topics.threads import count_usable_cores, limit_threads

logger = logging.getLogger(__name__)

_IS_NOT_HELD_OUT = Criterion("Not held out", "held out")


def fit_on_dataset(
    featurizer: Featurizer, dataset: Dataset, split: SplitSource, cache: str | PathLike[str] | None
) -> None:
    """Fit `featurizer` on every row, or on the training set of `split`, and record its provenance."""
    predefined_split = resolve_training_split(split, dataset)
    find_rows_with_text(dataset)  # Only to validate `dataset`: blank rows stay in the fit.
    criteria = {_IS_NOT_HELD_OUT: predefined_split.subsets <= TRAIN} if predefined_split else {}
    selection = select_rows(dataset, {**criteria, **build_split_criteria(dataset, predefined_split)}, cache)
    if predefined_split:
        predefined_split[selection.row_indices[has_text(selection.corpus.texts)]].check_training_set()
    with limit_threads(count_usable_cores()), reserve_device(featurizer):
        featurizer.fit(selection.corpus, selection.labels)
    _record_provenance(featurizer, dataset, predefined_split)


def train_on_dataset(
    classifier: Classifier, dataset: Dataset, seed: int, split: SplitSource, cache: str | PathLike[str] | None
) -> Classifier:
    """Fit `classifier` as a study does but with no test set, and return the model that its grid selects."""
    predefined_split = resolve_training_split(split, dataset)
    selection = select_labeled_rows(dataset, cache, build_split_criteria(dataset, predefined_split))
    assert selection.labels is not None
    assignment = predefined_split or PredefinedSplit(np.full(len(dataset), TRAIN, np.int8))
    drawn_split = assignment[selection.row_indices].draw_split(selection.get_split_data(), seed)
    if not has_both_classes(selection.labels.values[drawn_split.train]).any():
        raise InputError("No label has both classes in the training set. Add data, or merge rare labels.")
    with limit_threads(count_usable_cores()):
        classifier.prepare_corpus(selection.corpus)
        if seconds := classifier.seconds_per_fit(selection.corpus):
            logger.info(f"Training will take roughly {max(1, round(seconds / 60)):,} minute(s).")
        with reserve_device(classifier):
            fit_on_split(classifier, selection.corpus, selection.labels, drawn_split)

    if classifier.best_params_:
        logger.info(f"The validation set selected {classifier.best_params_}.")
    classifier = classifier.get_selected_model()
    classifier.fitted_on_["database"] = dataset.source.database
    fitted_rows = selection.row_indices[np.union1d(drawn_split.train, drawn_split.validation)]
    classifier.training_record_ |= record_patients(dataset, fitted_rows)
    _record_provenance(classifier, dataset, predefined_split)
    if names := np.array(classifier.labels_)[~classifier.fitted_labels_].tolist():
        logger.warning(f"One class in training, so always predicted at its prevalence: {', '.join(names)}.")
    return classifier


def _record_provenance(estimator: BaseTextEstimator, dataset: Dataset, split: PredefinedSplit | None) -> None:
    source = dataset.source
    estimator.provenance_ = {
        "input": {"name": source.name, "split_file": split and split.name},
        "synthetic": source.synthetic,
    }
    if dataset.groups is None:
        logger.warning(
            f"Each {source.unit} counted as a patient. If a patient has several, pass --group COLUMN."
        )
