"""Validate a study and draw its splits, before any model is fitted or file is written."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike

import numpy as np

from clinical_topics.classifiers.tabular import attach_table
from clinical_topics.config import Config
from clinical_topics.data.dataset import Dataset, Labels
from clinical_topics.errors import InputError
from clinical_topics.estimators.targets import has_both_classes
from clinical_topics.model_selection import GroupSampler, Split, Splitter
from clinical_topics.model_selection.repeated_group_split import DEFAULT_SPLIT_COUNT
from clinical_topics.model_selection.verification import draw_verified_splits
from clinical_topics.study.classification.design import Study, rename_macro_label
from clinical_topics.study.classification.factory import (
    FEATURES,
    ClassifierSpec,
    expand_models,
    make_classifiers,
)
from clinical_topics.study.classification.learning_curve import plan_learning_curve
from clinical_topics.study.classification.reference_models import build_reference_tables
from clinical_topics.study.classification.subgroup_variables import resolve_subgroup_columns
from clinical_topics.study.classification.tabular_features import TabularFeatures
from clinical_topics.study.design_columns import Cut, build_column_split
from clinical_topics.study.plan import Models, resolve_splitter, restrict_splitter
from clinical_topics.study.row_selection import (
    build_split_criteria,
    compute_content_hash,
    select_labeled_rows,
)
from clinical_topics.study.split_file import SplitSource

logger = logging.getLogger(__name__)


def plan_study(
    dataset: Dataset,
    models: Models,
    n_seeds: int | None = None,
    config: Config | None = None,
    cache: str | PathLike[str] | None = None,
    *,
    split: SplitSource = None,
    features: TabularFeatures | None = None,
    floors: bool = True,
    cv: Splitter | None = None,
    split_by: str | None = None,
    folds: int | None = None,
    split_time: str | None = None,
    test_from: Cut | None = None,
    subgroups: str | Sequence[str] | None = None,
    learning_curve: bool = False,
) -> Study:
    """Check the models and the data, exclude the unusable rows, and draw the splits.

    Parameters
    ----------
    dataset : Dataset
        The documents and their labels.
    models : list or dict
        Model names, unfitted estimators or scikit-learn text pipelines. The keys of a dict name them in
        the results.
    n_seeds : int, optional
        The number of random 80/10/10 splits: 30 by default. A `split` is fitted once.
    config : Config, optional
        The settings of the models, their tokenizer and their head.
    cache : path, optional
        A directory in which embeddings are kept. By default it is inside the output directory.
    split : path, DataFrame, PredefinedSplit or sequence of str, optional
        A split file, or "train", "validation" or "test" for each row.
    features : TabularFeatures, optional
        The result of `read_features`, to try alone and beside each featurizer.
    floors : bool, default=True
        Whether to fit the reference models, on demographics and on the amount of text.
    cv : Splitter, optional
        Another design, in place of `n_seeds` and `split`.
    split_by, folds, split_time, test_from : optional
        A design by site or by time, as in `evaluate`.
    subgroups, learning_curve : optional
        Further analyses, as in `evaluate`.

    Returns
    -------
    Study
        The plan, for `open_folder` and `run_study`.

    Examples
    --------
    >>> import polars as pl
    >>> from clinical_topics import LDA
    >>> from clinical_topics.data import read_dataset
    >>> frame = pl.DataFrame({"text": [f"note {index}" for index in range(40)], "aki": [0, 1] * 20})
    >>> plan_study(read_dataset(frame, labels=["aki"]), {"lda16": LDA(16), "words": "tfidf"}, 3).models
    ('lda16', 'words')
    """
    config = config or Config()
    specs = expand_models(models, config, has_features=features is not None)
    classifiers = make_classifiers(specs, config)
    column_split = build_column_split(dataset, split_by, folds, split_time, test_from)
    if column_split and any(option is not None for option in (n_seeds, split, cv)):
        flag = "--split-time" if split_by is None else "--split-by"
        raise InputError(f"{flag} determines the splits and their number. Leave out --seeds, --split and cv.")
    default_seed_count = DEFAULT_SPLIT_COUNT if split is None else 1
    splitter = column_split or resolve_splitter(dataset, split, cv, n_seeds, default_seed_count)
    selection = select_labeled_rows(dataset, cache, build_split_criteria(dataset, splitter))
    assert selection.labels is not None
    labels = rename_macro_label(selection.labels)
    splitter = restrict_splitter(splitter, selection)
    splits = draw_verified_splits(splitter, selection.get_split_data())
    _check_splits(splitter, splits, labels)
    if splitter.variance_method == "bootstrap":
        train_count, validation_count, test_count = map(len, splits[0])
        logger.info(f"{train_count:,} rows train, {validation_count:,} validate and {test_count:,} test.")
        always_trained_count = 0
        test_to_train_ratio = test_count / train_count
    elif splitter.variance_method == "cross-validation":
        always_trained_count = 0
        test_to_train_ratio = sum(len(split.test) for split in splits) / sum(
            len(split.train) for split in splits
        )
    else:
        sampler = GroupSampler.from_corpus(selection.corpus)
        always_trained_count = sampler.count_always_trained(splits)
        test_to_train_ratio = sampler.compute_test_to_train_ratio(splits)

    tables = build_reference_tables(selection.covariates, selection.corpus.texts) if floors else {}
    reference_specs = {name: ClassifierSpec(None, name) for name in tables}
    if features is not None:
        if len(features.table) != len(dataset):
            raise InputError("features was read for another dataset. Pass read_features(path, dataset).")
        features = features[selection.row_indices]
        tables[FEATURES] = features.table
    for name, table in tables.items():
        attach_table(selection.corpus, name, table)
    study = Study(
        **vars(replace(selection, labels=labels)),
        splitter=splitter,
        splits=splits,
        estimators=classifiers | make_classifiers(reference_specs, config),
        input_hash=compute_content_hash(selection, labels),
        models=tuple(specs),
        config=config,
        model_specs=specs | reference_specs,
        reference_models=tuple(reference_specs),
        tables=tables,
        features=features,
        always_trained_count=always_trained_count,
        test_to_train_ratio=test_to_train_ratio,
    )
    if study.site_column:
        logger.info(
            f"Holding out '{study.site_column}' in {len(splits)} folds. {len(study.omitted_rows):,} "
            f"{dataset.source.unit}s are excluded from a training set, as their patient or text is tested."
        )
    return replace(
        study,
        subgroup_columns=resolve_subgroup_columns(study, subgroups),
        learning_curve_splits=plan_learning_curve(study) if learning_curve else {},
    )


def _check_splits(splitter: Splitter, splits: list[Split], labels: Labels) -> None:
    """Raise an InputError unless `splits` can give an AUC, and an interval by the splitter's method."""
    is_fixed = splitter.variance_method == "bootstrap"
    if is_fixed and len(splits) > 1:
        raise InputError(
            "A fixed split is fitted once, and its intervals come from resampling its test patients, but "
            f"there are {len(splits)} splits. Leave out --seeds, or make cv yield one split."
        )
    if len(splits) > 1 and len({split.test.tobytes() for split in splits}) == 1:
        raise InputError(
            "Every split has the same test set, so their variance would understate the uncertainty. Make cv "
            "yield one split, with variance_method='bootstrap'."
        )
    is_cross_validation = splitter.variance_method == "cross-validation"
    if is_cross_validation and np.bincount(np.concatenate([split.test for split in splits])).max() > 1:
        raise InputError("With variance_method='cross-validation', no row may be in two test sets of cv.")
    values = labels.values
    if not any(
        (has_both_classes(values[split.train]) & has_both_classes(values[split.test])).any()
        for split in splits
    ):
        remedies = {"bootstrap": "mark more patients as test", "cross-validation": "lower --folds"}
        remedy = remedies.get(splitter.variance_method, "raise --seeds")
        raise InputError(
            "In no seed does a label have both classes in the training set and in the test set (about "
            f"{len(splits[0].test):,} rows), so no AUC exists. Add data, merge rare labels or {remedy}."
        )
