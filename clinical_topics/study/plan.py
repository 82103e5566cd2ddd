"""What the plans of `evaluate` and `compare` share: selected rows, splits and named estimators."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from sklearn.base import BaseEstimator

from clinical_topics.data import Dataset
from clinical_topics.errors import InputError
from clinical_topics.estimators.base import BaseTextEstimator
from clinical_topics.model_selection import PredefinedSplit, RepeatedGroupSplit, SiteSplit, Split, Splitter
from clinical_topics.model_selection.verification import check_splitter
from clinical_topics.study.jobs import FitId
from clinical_topics.study.row_selection import RowSelection
from clinical_topics.study.split_file import SplitSource, resolve_split

logger = logging.getLogger(__name__)

type Model = str | BaseEstimator
type Models = Sequence[Model] | Mapping[str, Model]


@dataclass(frozen=True, kw_only=True, repr=False)
class Plan(RowSelection):
    """The fits of a run: each of the unfitted `estimators` on each of `splits`, whose index is the seed."""

    splitter: Splitter
    splits: list[Split]
    estimators: Mapping[str, Any]
    input_hash: str

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__} of {self.source.name}: {len(self.ids):,} {self.source.unit}s, "
            f"{len(self.splits)} split(s), models {list(self.estimators)}>"
        )

    @property
    def predefined_split(self) -> PredefinedSplit | None:
        return self.splitter if isinstance(self.splitter, PredefinedSplit) else None

    @property
    def fit_ids(self) -> list[FitId]:
        """Every fit, ordered by seed, so that the duration of each model is known early."""
        return [FitId(name, seed) for seed in range(len(self.splits)) for name in self.estimators]

    def with_default_cache(self, restricted_directory: Path) -> Self:
        """Return a copy that caches embeddings in `restricted_directory`, unless it has a cache already."""
        return replace(
            self, corpus=self.corpus.with_cache(self.corpus.cache or restricted_directory / "cache")
        )

    def get_metadata(self) -> dict[str, Any]:
        """Return the entries that describe this plan in a manifest."""
        return {
            "synthetic": self.source.synthetic,
            "input": {"name": self.source.name, "sha256": self.input_hash},
            "split_by": "patient" if self.has_groups else "document",
            "seeds": list(range(len(self.splits))),
        }


def index_models_by_name(models: Models, reserved_names: Collection[str]) -> dict[str, Model]:
    """Return `models` keyed by name. In a list, a string is its own name and an estimator has a default."""
    if isinstance(models, str | BaseEstimator) or not len(models):
        raise InputError("--models must be a list of models, such as hddm,lda, or a dict from names to them.")
    if isinstance(models, Mapping):
        named_models = dict(models)
    else:
        named_models = {}
        for model in models:
            name = _get_default_name(model)
            if named_models.setdefault(name, model) != model:
                raise InputError(f"Two models are named {name!r}. Pass a dict from distinct names to models.")
    for name in named_models:
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"The name of a model must be a non-blank string, not {name!r}.")
        if name in reserved_names:
            raise InputError(
                f"{name} names a built-in reference model. Leave it out of --models, or rename it."
            )
    return named_models


def _get_default_name(model: Model) -> str:
    if isinstance(model, str):
        return model
    return model.name if isinstance(model, BaseTextEstimator) else type(model).__name__.lower()


def resolve_splitter(
    dataset: Dataset, split: SplitSource, cv: Splitter | None, seed_count: int | None, default_seed_count: int
) -> Splitter:
    """Return the splitter that `split`, `cv` and `seed_count` specify together."""
    if cv is not None:
        check_splitter(cv)
        if split is not None or seed_count is not None:
            raise InputError("cv determines the splits and their number. Leave out --split and --seeds.")
        return (resolve_split(cv, dataset) or cv) if isinstance(cv, PredefinedSplit) else cv
    random_split = RepeatedGroupSplit(default_seed_count if seed_count is None else seed_count)
    if split is None and dataset.source.split_path:
        logger.warning(
            f"The splits are random, and ignore the subject splits of {dataset.source.name}. To use those, "
            "pass its directory as --split."
        )
    predefined_split = resolve_split(split, dataset)
    return replace(predefined_split, n_splits=random_split.n_splits) if predefined_split else random_split


def restrict_splitter(splitter: Splitter, selection: RowSelection) -> Splitter:
    """Return `splitter` for the selected rows. Only these two classes have state for each row."""
    return splitter[selection.row_indices] if isinstance(splitter, PredefinedSplit | SiteSplit) else splitter
