"""Validate a comparison and draw its splits, before any model is fitted or file is written."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from os import PathLike
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clinical_topics.config import Config, make_featurizer
from clinical_topics.data.dataset import Dataset, Source
from clinical_topics.errors import InputError
from clinical_topics.estimators.registry import UMLS_SUFFIX, get_model_class
from clinical_topics.model_selection import PredefinedSplit, RepeatedGroupSplit, Splitter
from clinical_topics.model_selection.verification import draw_verified_splits
from clinical_topics.study.plan import (
    Model,
    Models,
    Plan,
    index_models_by_name,
    resolve_splitter,
    restrict_splitter,
)
from clinical_topics.study.row_selection import (
    HAS_TEXT,
    IS_LISTED,
    IS_NOT_COPY,
    compute_content_hash,
    encode_groups,
    find_rows_with_text,
    select_rows,
)
from clinical_topics.study.split_file import SplitSource
from clinical_topics.text import Corpus, Texts, as_corpus
from clinical_topics.topics import TopicModel
from clinical_topics.topics.gibbs.lda import LDA

type Size = int | Sequence[int]
DEFAULT_SIZE = (16, 32, 64)
DEFAULT_SEED_COUNT = 3
UNIGRAM = "unigram"


@dataclass(frozen=True)
class TopicModelSpec:
    """An unfitted model at one size. A reference model has a single topic: the word frequencies."""

    name: str
    model: TopicModel
    is_reference: bool = False

    @property
    def size(self) -> str:
        topics = self.model.get_params().get("topics")
        return "auto" if topics is None else "-".join(map(str, np.atleast_1d(topics)))

    @property
    def title(self) -> str:
        return self.name if self.is_reference else f"{self.name} {self.size}"


@dataclass(frozen=True, kw_only=True, repr=False)
class ComparisonPlan(Plan):
    """The plan of `compare`. Its `estimators` and `model_specs` are keyed by title, as in "lda 64"."""

    model_specs: dict[str, TopicModelSpec]
    rerank: bool
    word_order: bool

    @property
    def excluded_groups(self) -> dict[str, NDArray[np.intp]]:
        """For each reason that excludes a row from the splits, the patient of each such row."""
        excluded_rows = dict(self.excluded_rows)
        if split := self.predefined_split:
            excluded_rows[IS_NOT_COPY] = self.row_indices[split.find_copies(self.corpus.text_hashes)]
        groups = encode_groups(self.dataset)
        return {criterion.reason: groups[rows] for criterion, rows in excluded_rows.items() if len(rows)}

    def get_metadata(self) -> dict[str, Any]:
        settings = {title: model.get_shareable_settings() for title, model in self.estimators.items()}
        for model_settings in settings.values():
            model_settings.pop("random_state", None)
        return super().get_metadata() | {
            "given_split": self.predefined_split and self.predefined_split.name,
            "rerank": self.rerank,
            "word_order": self.word_order,
            "settings": settings,
        }


def plan_comparison(
    data: Dataset | Texts,
    models: Models,
    *,
    sizes: Sequence[Size] = (),
    seeds: int | None = None,
    config: Config | None = None,
    split: SplitSource = None,
    cv: Splitter | None = None,
    keep_copies: bool = False,
    rerank: bool = False,
    word_order: bool = True,
    cache: str | PathLike[str] | None = None,
) -> ComparisonPlan:
    """Check the models and the data, exclude the rows without text, and draw the splits.

    The parameters are described under `compare`.
    """
    specs = _build_specs(models, sizes, config or Config())
    dataset = _convert_to_dataset(data)
    criteria = {HAS_TEXT: find_rows_with_text(dataset)}
    supervised_names = [spec.name for spec in specs.values() if spec.model.get_model_tags().supervised]
    if supervised_names and dataset.labels is None:
        raise InputError(f"{supervised_names[0]} learns from labels. Name them with --labels COLUMN.")
    splitter = resolve_splitter(dataset, split, cv, seeds, DEFAULT_SEED_COUNT)
    if isinstance(splitter, RepeatedGroupSplit):
        splitter = replace(splitter, stratify=False)
    if isinstance(splitter, PredefinedSplit):
        # The splitter omits copies from its sets, but they stay in the corpus in which coherence is counted.
        keep_copies = keep_copies or splitter.keep_copies
        splitter = replace(splitter, keep_copies=keep_copies)
        criteria[IS_LISTED] = splitter.is_listed
    selection = select_rows(dataset if supervised_names else replace(dataset, labels=None), criteria, cache)
    if isinstance(data, Corpus):  # `dataset` has only group codes, which no other corpus shares.
        selection.corpus.id_hashes = data[selection.row_indices].id_hashes
    splitter = restrict_splitter(splitter, selection)
    return ComparisonPlan(
        **vars(selection),
        splitter=splitter,
        splits=draw_verified_splits(
            splitter, selection.get_split_data(with_labels=False), allow_copies=keep_copies
        ),
        estimators={title: spec.model for title, spec in specs.items()},
        input_hash=compute_content_hash(selection),
        model_specs=specs,
        rerank=rerank,
        word_order=word_order,
    )


def make_sized_model(name: str, levels: list[int], config: Config) -> TopicModel:
    """Make the model `name` with these topic counts per level, or with the last count if it is flat."""
    if not levels or any(coarse >= fine for coarse, fine in pairwise([0, *levels])):
        raise InputError(
            f"--topics takes increasing numbers, coarse to fine, such as 16,32,64, not {levels}."
        )
    is_hierarchical = get_model_class(config.resolve_name(name))().get_model_tags().hierarchical
    topics = levels if is_hierarchical and len(levels) > 1 else levels[-1]
    return _make_topic_model(name, config.with_settings(name, {"topics": topics}))


def _build_specs(models: Models, sizes: Sequence[Size], config: Config) -> dict[str, TopicModelSpec]:
    named_models = index_models_by_name(models, (UNIGRAM, UNIGRAM + UMLS_SUFFIX))
    if sizes and not any(isinstance(model, str) for model in named_models.values()):
        raise InputError("An estimator has its own number of topics. Leave out sizes.")
    specs = [
        TopicModelSpec(name, sized_model)
        for name, model in named_models.items()
        for sized_model in _make_all_sizes(name, model, sizes, config)
    ]
    return {spec.title: spec for spec in [*specs, *_build_reference_specs(specs)]}


def _make_all_sizes(name: str, model: Model, sizes: Sequence[Size], config: Config) -> list[TopicModel]:
    model_class = get_model_class(config.resolve_name(model)) if isinstance(model, str) else type(model)
    if not issubclass(model_class, TopicModel):
        raise InputError(f"{name} has no topics to measure. To compare predictions, use `evaluate`.")
    if (
        not isinstance(model, str)
        or "topics" not in model_class().get_params()
        or (not sizes and "topics" in config.get_model_settings(model))
    ):
        return [_make_topic_model(model, config)]
    return [make_sized_model(model, np.atleast_1d(size).tolist(), config) for size in sizes or [DEFAULT_SIZE]]


def _make_topic_model(model: Model, config: Config) -> TopicModel:
    featurizer = make_featurizer(model, config, 0)
    assert isinstance(featurizer, TopicModel)
    return featurizer


def _build_reference_specs(specs: list[TopicModelSpec]) -> list[TopicModelSpec]:
    """Return a unigram model for words and one for concepts. The models of each must share a vocabulary."""
    first_specs: dict[str, TopicModelSpec] = {}
    for spec in specs:
        name = UNIGRAM if spec.model.effective_tokenizer.terminology is None else UNIGRAM + UMLS_SUFFIX
        first_spec = first_specs.setdefault(name, spec)
        settings = spec.model.get_settings()
        first_settings = first_spec.model.get_settings()
        if any(settings[key] != first_settings[key] for key in ("vocabulary", "tokenizer")):
            raise InputError(
                f"{first_spec.name} and {spec.name} would read different words, so their metrics could not "
                "be compared. Set vocabulary once, in the [text] table, or give both the same tokenizer."
            )
    return [
        TopicModelSpec(
            name,
            LDA(1, sweeps=1, vocabulary=spec.model.vocabulary, tokenizer=spec.model.tokenizer),
            is_reference=True,
        )
        for name, spec in first_specs.items()
    ]


def _convert_to_dataset(data: Dataset | Texts) -> Dataset:
    if isinstance(data, Dataset):
        return data
    corpus = as_corpus(data)
    groups = pl.Series(corpus.groups) if len(np.unique(corpus.groups)) < len(corpus) else None
    return Dataset(pl.Series(np.arange(len(corpus))), corpus.texts, Source("texts"), groups)
