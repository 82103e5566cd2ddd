"""Classifiers on tabular features, such as demographics or vitals, alone or with a featurizer's.

The table is stored as a view of the corpus, so that it is sliced with the texts. These classifiers are
used only in studies, and are never saved.
"""

from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

from clinical_topics.classifiers.base import Classifier
from clinical_topics.classifiers.text_classifier import TextClassifier
from clinical_topics.errors import InputError
from clinical_topics.estimators.base import Arrays
from clinical_topics.estimators.featurizer import LabeledCorpus
from clinical_topics.estimators.tags import ModelTags
from clinical_topics.heads.registry import HEADS, validate_head_name
from clinical_topics.text import Corpus

if TYPE_CHECKING:
    import polars as pl

_MIN_CATEGORY_COUNT = 10  # Categories with fewer training rows share one indicator.


@dataclass(frozen=True)
class _NumericTable:
    """A missing number is NaN. A category is its rank, or 0 if missing."""

    values: NDArray[np.float64]
    is_categorical: NDArray[np.bool_]

    def __getitem__(self, rows: NDArray[np.intp]) -> "_NumericTable":
        return _NumericTable(self.values[rows], self.is_categorical)


def attach_table(corpus: Corpus, name: str, table: "pl.DataFrame") -> None:
    """Store `table`, which has a row per text, as the view `name` of an unsliced `corpus`."""
    is_categorical = [not (column.dtype.is_numeric() or column.dtype.to_python() is bool) for column in table]
    columns = [
        (column.cast(str).rank("dense").fill_null(0) if is_category else column).cast(float).to_numpy()
        for column, is_category in zip(table, is_categorical, strict=True)
    ]
    corpus.get_view(
        ("table", name), lambda _: _NumericTable(np.column_stack(columns), np.array(is_categorical))
    )


class TabularEncoder:
    """Standardizes a table with statistics of the training set.

    A missing number is imputed with the median and sets an indicator. Categories are one-hot encoded.
    """

    def __init__(self, table_name: str, training: Corpus) -> None:
        self._table_name = table_name
        table = self._get_table(training)
        imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
        one_hot_encoder = OneHotEncoder(
            min_frequency=_MIN_CATEGORY_COUNT, handle_unknown="infrequent_if_exist", sparse_output=False
        )
        self._transformer = make_column_transformer(
            (imputer, ~table.is_categorical), (one_hot_encoder, table.is_categorical)
        )
        features = self._transformer.fit_transform(table.values)
        self._mean = features.mean(axis=0)
        self._scale = np.where(np.ptp(features, axis=0) > 0, features.std(axis=0), np.inf)

    def __call__(self, corpus: Corpus) -> NDArray[np.float32]:
        features = self._transformer.transform(self._get_table(corpus).values)
        return ((features - self._mean) / self._scale).astype(np.float32)

    def _get_table(self, corpus: Corpus) -> _NumericTable:
        def raise_missing_table(_: object) -> NoReturn:
            raise InputError(f"The corpus has no table '{self._table_name}'. Add it with attach_table.")

        return corpus.get_view(("table", self._table_name), raise_missing_table)


@dataclass(eq=False, repr=False)
class TabularClassifier(Classifier):
    """A head on the corpus's table named `table`."""

    name = "table"

    table: str
    _: KW_ONLY
    head: str = "logistic"
    random_state: int | None = 0

    def get_model_tags(self) -> ModelTags:
        return replace(super().get_model_tags(), uses_head=True)

    def validate_parameters(self) -> None:
        validate_head_name(self.head)

    def prepare_corpus(self, corpus: Corpus) -> None:
        """Do nothing, because this model reads no text."""

    def get_settings(self) -> dict[str, Any]:
        return {"model": self.table, "head": self.head, "head_random_state": self.random_state}

    def _fit(self, training: LabeledCorpus, validation: LabeledCorpus) -> Arrays:
        self._encode_table = TabularEncoder(self.table, training.corpus)
        X = self._encode_table(training.corpus)
        X_validation = self._encode_table(validation.corpus)
        return HEADS[self.head].fit(X, training.labels, (X_validation, validation.labels), self.random_state)

    def _restore_state(self, arrays: Arrays) -> None:
        self.head_ = HEADS[self.head](arrays)

    def _compute_logits(self, corpus: Corpus) -> NDArray:
        return self.head_.compute_logits(self._encode_table(corpus))


@dataclass(eq=False, repr=False)
class TextAndTabularClassifier(TextClassifier):
    """One head on a featurizer's features and on the corpus's table named `table`."""

    table: str

    def _fit(self, training: LabeledCorpus, validation: LabeledCorpus) -> Arrays:
        self._encode_table = TabularEncoder(self.table, training.corpus)
        return super()._fit(training, validation)

    def _compute_head_input(self, corpus: Corpus) -> Any:
        text_features = super()._compute_head_input(corpus)
        table_features = self._encode_table(corpus)
        if not sparse.issparse(text_features):
            return np.hstack([text_features, table_features])
        # The head does not standardize sparse input, so match the unit length of the text rows.
        table_features = table_features / table_features.shape[1] ** 0.5
        return sparse.hstack([text_features, sparse.csr_array(table_features)], format="csr")
