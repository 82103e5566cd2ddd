"""HDDM with an extra top level of label topics, so that the tree is rooted in the diagnoses.

A label topic's value is a prediction from cross-fitted logistic regressions on the terms (label_model.py),
not a share of the text's words. It sets the prior of the level below, whose topics are HDDM's own. Those are
not trained on each label's texts, because that leaks a training patient's labels into its features.
label_topics.py gives the label topics their words and subtopics.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from clinical_topics.errors import InputError
from clinical_topics.estimators.featurizer import LabeledCorpus
from clinical_topics.estimators.tags import ModelTags
from clinical_topics.heads.naive_bayes import NEGATED_WEIGHT
from clinical_topics.model_selection.cross_fitting import CROSS_FIT_FOLD_COUNT, assign_hash_folds
from clinical_topics.neural import CPU
from clinical_topics.neural.sparse import SparseBatch, SparseCounts
from clinical_topics.storage.migrations import FORMAT_1_CHECKSUMS, FORMAT_1_FOLDS, compute_format_1_checksums
from clinical_topics.text import Corpus
from clinical_topics.text.hashing import hash_count_rows
from clinical_topics.topics.hddm.label_model import (
    MEAN_FOLD,
    CrossFittedLabelModel,
    assign_training_folds,
    export_regressions,
    fit_fold_regressions,
)
from clinical_topics.topics.hddm.label_topics import assign_label_parents, compute_label_components
from clinical_topics.topics.hddm.model import HDDM
from clinical_topics.topics.tree import find_parents

_MAX_FEATURES = 256
_MIN_SUBTOPICS = 32
_MAX_SUBTOPICS = 160


@dataclass(eq=False, repr=False)
class GuidedHDDM(HDDM):
    """HDDM under a top level with one topic per label, and a last one for no label.

    A label topic's value is the square root of the label's uncalibrated probability under `NBLR`, divided by
    the number of labels. Only the levels below it are shares of the text's words.

    `fit` requires `y`: a column of classes, or a matrix of 1, 0 and NaN (unknown) with a column per label.

    Features are cross-fitted. A row's fold is a hash of its group, so a model that was fitted with `groups`
    requires them in `transform` too. Without `groups`, the fold is a hash of the row's word counts.

    Parameters
    ----------
    topics : int or sequence of int, optional
        The number of topics at each level under the labels, coarse to fine. By default, one level of 160, or
        as many as keep the features within 256, but at least 32.
    refinements : int, default=3
        The number of EM steps that refine the network's proportions on the document's own words.
    ladder : bool, default=True
        Whether a level's prior depends on the level above.
    warm_start : bool, default=True
        Whether the topics start from a short Gibbs run, instead of at random.
    completion : bool, default=True
        Whether training infers from half of a document and scores the other half, instead of all of it.
    steps : int, optional
        The maximum number of training batches. By default 32 epochs, capped at 800 but at least 3 epochs.
    learning_rate : float, default=0.007
        AdamW's learning rate, for the ladder network.
    seed_words : dict of str to list of str, optional
        Ties one topic of the finest level to each list of words or phrases, and names it by the key.
    seed_strength : float, default=0.9
        The fraction of each seed term's occurrences that is fixed in its topic, above 0 and at most 1.
    device : str, default="auto"
        The training device: "cpu", "cuda" or "cuda:N". "auto" is the CPU. Inference always uses the CPU.
    vocabulary : int or list of str, optional
        The number of most frequent words to keep, or the exact words. By default, every word that at least 3
        training patients use.
    tokenizer : Tokenizer, optional
        Controls lemmatisation, excluded words and concept mapping.
    random_state : int or None, default=0
        The random seed.

    Attributes
    ----------
    components_ : ndarray of shape (topics, words)
        Each topic's distribution over `words_`, in the order of the feature columns.
    levels_, parents_ : ndarray of shape (topics,)
        Each topic's level (0 is the coarsest), and its parent's column (-1 at the top).
    words_ : list of str
        The vocabulary. `vocabulary_` maps each word to its index, and `displayable_words_` marks the words
        that at least 11 training patients use.
    topic_labels_ : dict of int to str
        The label of each top-level topic, by feature column.
    validation_losses_ : ndarray
        The validation loss at each check.

    Notes
    -----
    There are 5 folds, and each fold's regression is fitted without its patients and without duplicates of
    their texts. The model does not store who was in which fold. New patients get the mean of the five. Fit
    with `groups` if you will transform excerpts of training texts, which may otherwise change folds.

    A subtopic is placed under a label whose training texts use it more (z of at least 3), and otherwise under
    "no label", whose value is what is left of 1. A label may have no subtopic, and a subtopic's value is not
    a part of its label's. A label topic's words are those that are more common in its training texts and
    probable in its subtopics.

    The logistic head gives a label's own topic a prior standard deviation 14 times that of the other labels'
    topics, and 40 times that of a subtopic.

    Examples
    --------
    >>> from clinical_topics import GuidedHDDM
    >>> texts = ["chest pain", "cough wheeze"] * 20
    >>> GuidedHDDM(2, steps=10).fit(texts, ["angina", "asthma", "angina", "copd"] * 10).topic_labels_
    {0: 'angina', 1: 'asthma', 2: 'copd', 3: 'no label'}
    """

    name = "hddm-guided"

    topics: int | Sequence[int] | None = None  # type: ignore[assignment]
    # These are not parameters here, because the label topics already carry the rare, decisive terms.
    anchors: ClassVar[bool] = False  # type: ignore[misc]
    projection: ClassVar[bool] = False  # type: ignore[misc]
    _top_level_size = 0

    @property
    def _level_sizes(self) -> list[int]:
        if self.topics is not None:
            return super()._level_sizes
        return [min(max(_MAX_FEATURES - self._top_level_size, _MIN_SUBTOPICS), _MAX_SUBTOPICS)]

    def get_model_tags(self) -> ModelTags:
        return replace(super().get_model_tags(), supervised=True)

    def _fit(self, training: LabeledCorpus, validation: LabeledCorpus | None) -> dict[str, NDArray]:
        corpus = training.corpus
        counts = self._count_training_words(corpus)
        if corpus.has_new_patients:
            raise InputError("hddm-guided cannot be fitted on a corpus from as_new_patients(). Pass groups.")
        if (group_count := self.fitted_on_["groups"]) < CROSS_FIT_FOLD_COUNT:
            raise InputError(
                f"hddm-guided needs at least {CROSS_FIT_FOLD_COUNT} training patients, and has {group_count}."
            )
        if corpus.id_hashes is not None:
            self.fitted_on_["group_column"] = corpus.id_column

        self._top_level_size = len(training.label_names) + 1
        tuning_set = None
        if validation is not None and validation.labels is not None:
            tuning_set = self.count_words(validation.corpus), validation.labels
        training_folds = assign_training_folds(corpus, counts)
        term_weights = self.term_counter_.get_term_weights(NEGATED_WEIGHT)
        regressions = fit_fold_regressions(counts, training, training_folds, tuning_set, term_weights)
        arrays = export_regressions(regressions)
        arrays["guide.labels"] = np.frombuffer(json.dumps(training.label_names).encode(), np.uint8)

        device = self.fit_device
        label_model = CrossFittedLabelModel(arrays, device)
        validation_folds = np.full(0 if validation is None else len(validation.corpus), MEAN_FOLD)
        folds = torch.tensor(np.r_[training_folds, validation_folds], dtype=torch.int32, device=device)
        device_counts = SparseCounts.from_scipy(counts, device)
        proportions = label_model.infer_proportions(device_counts, folds[: len(corpus)]).cpu().numpy()

        def infer_top_level(batch: SparseBatch, observed: SparseCounts) -> Tensor:
            words = batch.word_indices[observed.columns].int()
            observed = replace(observed, columns=words, column_count=counts.shape[1])
            return label_model.infer_proportions(observed, folds[batch.rows])

        arrays |= self._train_levels(counts, training, validation, counts.T @ proportions, infer_top_level)
        self._restore_state(arrays)
        return arrays | self._describe_labels(counts, training.labels, training_folds)

    def _describe_labels(
        self, counts: sparse.csr_array, labels: NDArray, folds: NDArray
    ) -> dict[str, NDArray]:
        """Return "components" and "parents", with the words and subtopics of the label topics."""
        is_subtopic = self.levels_ == 1
        proportions = self._infer_by_fold(self._weight_counts(counts), folds)[:, is_subtopic]
        components = self.components_.copy()
        components[: labels.shape[1]] = compute_label_components(
            counts, labels, proportions, components[is_subtopic]
        )
        parents = find_parents(components, self.levels_)
        parents[is_subtopic] = assign_label_parents(labels, proportions)
        return {"components": components, "parents": parents}

    def _restore_state(self, arrays: dict[str, NDArray]) -> None:
        self._top_level_size = int((arrays["levels"] == 0).sum())
        super()._restore_state(arrays)
        self._label_model = CrossFittedLabelModel(arrays, CPU)
        self.topic_labels_ = dict(enumerate([*json.loads(arrays["guide.labels"].tobytes()), "no label"]))

    @property
    def requires_groups(self) -> bool:
        return "group_column" in self.fitted_on_

    def infer_proportions(self, counts: sparse.csr_array) -> NDArray[np.float32]:
        """Infer the proportions of new patients' texts. For training patients, use `transform`."""
        return self._infer_by_fold(counts, np.full(counts.shape[0], MEAN_FOLD))

    def _transform(self, corpus: Corpus) -> NDArray[np.float32]:
        counts = self.count_words(corpus)
        return self._infer_by_fold(self._weight_counts(counts), self._assign_folds(corpus, counts))

    def _assign_folds(self, corpus: Corpus, counts: sparse.csr_array) -> NDArray[np.intp]:
        """Return the index of the regression that scores each row."""
        if FORMAT_1_CHECKSUMS in self.training_record_:
            recorded = self.training_record_[FORMAT_1_CHECKSUMS]
            checksums = compute_format_1_checksums(counts.indptr, counts.indices, counts.data)
            index = np.searchsorted(recorded, checksums).clip(max=len(recorded) - 1)
            recorded_folds = self.training_record_[FORMAT_1_FOLDS]
            return np.where(recorded[index] == checksums, recorded_folds[index], MEAN_FOLD)
        if corpus.has_new_patients:
            return np.full(len(corpus), MEAN_FOLD)
        if not self.requires_groups:
            return assign_hash_folds(hash_count_rows(counts))
        if corpus.id_hashes is None:
            raise InputError(
                "hddm-guided was fitted with groups, and needs them to keep a training patient's labels out "
                "of that patient's features. Pass groups=ids (--group COLUMN) or Corpus(texts, ids). If it "
                "was fitted on none of these patients, pass Corpus(texts).as_new_patients()."
            )
        return assign_hash_folds(corpus.id_hashes)

    def _infer_by_fold(self, counts: sparse.csr_array, folds: NDArray[np.intp]) -> NDArray[np.float32]:
        fold_tensor = torch.tensor(folds, dtype=torch.int32)

        def infer_levels(batch: SparseBatch) -> list[Tensor]:
            top_level = self._label_model.infer_proportions(batch.counts, fold_tensor[batch.rows])
            return self._infer_batch(batch, top_level)

        return self._map_batches(counts, infer_levels)
