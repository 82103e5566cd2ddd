"""The plan of `evaluate`: rows, splits, and the classifiers to score on them."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clinical_topics.classifiers.base import Classifier
from clinical_topics.config import Config
from clinical_topics.data.dataset import Labels
from clinical_topics.metrics import MACRO
from clinical_topics.model_selection import SiteSplit, Split, TemporalSplit
from clinical_topics.model_selection.splitter import VarianceMethod
from clinical_topics.study.classification.factory import ClassifierSpec
from clinical_topics.study.classification.tabular_features import TabularFeatures
from clinical_topics.study.plan import Plan


@dataclass(frozen=True, repr=False)
class ExternalValidation:
    """The details of a study that tests saved predictors, and fits nothing."""

    predictors: dict[str, Classifier]
    settings: dict[str, dict[str, Any]]
    synthetic: bool  # Whether a predictor was trained on synthetic data.
    overlap_count: int  # Rows excluded because a predictor was trained on them, or on their patient.
    out_of_vocabulary_count: int  # Rows with no word that a predictor knows.
    unpredicted_labels: tuple[str, ...]  # Labels of the input that a predictor lacks.
    missing_labels: tuple[str, ...]  # Labels of a predictor that the input lacks.


@dataclass(frozen=True, kw_only=True, repr=False)
class Study(Plan):
    """The plan of an evaluation, as `plan_study` returns it.

    Attributes
    ----------
    models : tuple of str
        The names of the models that are compared.
    reference_models : tuple of str
        The names of the models that read no text. They are fitted too, but never named as the best.
    ids, corpus, labels
        The rows that remain after exclusions. `attrition` counts them after each step.
    splitter : Splitter
        The design.
    splits : list of Split
        Row indices for seed 0, 1, and so on.
    tables : dict
        The columns of each reference model, and the user's own features.
    subgroup_columns : tuple of str
        The covariates that the report uses as subgroups, besides the standard ones.
    learning_curve_splits : dict
        For each fraction of the training patients, `splits` with training sets of that size.
    """

    labels: Labels
    models: tuple[str, ...]
    config: Config
    model_specs: dict[str, ClassifierSpec] = field(default_factory=dict)
    reference_models: tuple[str, ...] = ()
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    features: TabularFeatures | None = None
    always_trained_count: int = 0
    test_to_train_ratio: float = 0
    external_validation: ExternalValidation | None = None
    subgroup_columns: tuple[str, ...] = ()
    learning_curve_splits: dict[float, list[Split]] = field(default_factory=dict)

    @property
    def has_fixed_test_set(self) -> bool:
        return self.splitter.variance_method == "bootstrap"

    @property
    def site_column(self) -> str | None:
        return self.splitter.column if isinstance(self.splitter, SiteSplit) else None

    @property
    def time_column(self) -> str | None:
        return self.splitter.name if isinstance(self.splitter, TemporalSplit) else None

    @property
    def omitted_rows(self) -> NDArray[np.intp]:
        """The rows that at least one split assigns to no set."""
        assigned_rows = np.concatenate([rows for split in self.splits for rows in split])
        return np.flatnonzero(np.bincount(assigned_rows, minlength=len(self.ids)) < len(self.splits))

    @property
    def excluded_words(self) -> tuple[str, ...]:
        """The words that the config or any model's tokenizer excludes. The report displays none of them."""
        word_lists = [estimator.effective_tokenizer.exclude for estimator in self.estimators.values()]
        return tuple(sorted(set(self.config.text.exclude).union(*word_lists)))

    @property
    def variance_method(self) -> VarianceMethod:
        """The splitter's method. A single split has no variance across splits, so it is bootstrapped."""
        return self.splitter.variance_method if len(self.splits) > 1 else "bootstrap"

    def get_metadata(self) -> dict[str, Any]:
        metadata = super().get_metadata() | {"task": self.labels.kind}
        if self.external_validation:
            del metadata["split_by"], metadata["seeds"]
            return metadata | {"frozen": True, "settings": deepcopy(self.external_validation.settings)}
        return metadata | {
            "split_file": None if self.time_column else self.predefined_split and self.predefined_split.name,
            "site_column": self.site_column,
            "time_column": self.time_column,
            "features_file": self.features and self.features.name,
            "tables": {name: table.columns for name, table in self.tables.items()},
            "test_to_train_ratio": self.test_to_train_ratio,
            "settings": {name: self.estimators[name].get_shareable_settings() for name in self.models},
        }


def rename_macro_label(labels: Labels) -> Labels:
    """Rename a label called `macro`, so that it differs from the macro-average in every table."""
    replacement = MACRO
    while replacement in labels.names:
        replacement += " (label)"
    return replace(labels, names=tuple(replacement if name == MACRO else name for name in labels.names))
