"""The input of an API function: a Dataset, or a path or frame with the options that say how to read it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from clinical_topics.data import (
    Batch,
    Batches,
    Dataset,
    Labels,
    Source,
    TableInput,
    read_batches,
    read_dataset,
)
from clinical_topics.data.parsing.columns import find_columns
from clinical_topics.data.sources.tables import BATCH_SIZE
from clinical_topics.errors import InputError

if TYPE_CHECKING:
    from clinical_topics.text.concepts import Mentions

type Data = Dataset | TableInput
type PathInput = str | Path

LABEL_OPTIONS = ("labels", "label_separator", "positive_label")
logger = logging.getLogger(__name__)


@dataclass
class InputReader:
    """Reads `data` with `options`, the keyword arguments of `read_dataset`, and logs what was excluded."""

    data: Data
    options: dict[str, Any] = field(default_factory=dict)
    mentions_table: TableInput | Mentions | None = None

    def __post_init__(self) -> None:
        self.options = {name: value for name, value in self.options.items() if value is not None}
        if self.options and isinstance(self.data, Dataset):
            raise InputError(
                f"{min(self.options)} is not a parameter of this function. If it is an option of "
                "read_dataset, pass it there: this Dataset has already been read."
            )
        if self.mentions_table is not None:
            self.require_exact_offsets()

    def require_exact_offsets(self) -> None:
        """Reject markup unless `markup` says which form of the text character offsets refer to."""
        self.options.setdefault("markup", "reject")

    @property
    def paths(self) -> list[Path]:
        """The files and directories that are read, which an output must not replace."""
        return select_paths(
            self.data, *map(self.options.get, ("labels_file", "diagnoses_file", "task")), self.mentions_table
        )

    @cached_property
    def mentions(self) -> Mentions | None:
        """The external mentions, verified against the texts."""
        if self.mentions_table is None:
            return None
        from clinical_topics.text.concepts import Mentions

        if isinstance(self.mentions_table, Mentions):
            return self.mentions_table
        return Mentions.read(self.mentions_table, self._open_batches(()))

    def read_batches(self, keep: Sequence[str] = ()) -> Batches:
        """Stream the input, with the columns in `keep` beside the ids."""
        batches = self._open_batches(keep)
        _log_exclusions(batches.source)
        return batches

    def read_dataset(self, **options: Any) -> Dataset:
        """Read the whole input. `options` are added to the caller's."""
        if isinstance(self.data, Dataset):
            return self.data
        dataset = read_dataset(self.data, **self.options, **options)
        _log_exclusions(dataset.source)
        return dataset

    def read_labels(self, is_required: bool, predictor_labels: Sequence[str]) -> Labels | None:
        """Read the input's labels, if it has any, without holding its texts in memory."""
        if isinstance(self.data, Dataset):
            return self.data.labels
        options: dict[str, Any] = self.options | {
            "with_labels": is_required or "if present",
            "with_texts": False,
        }
        return read_dataset(self.data, predictor_labels=predictor_labels, **options).labels

    def read_dataset_for(self, featurizers: Sequence[Any]) -> Dataset:
        """Read the whole input, with its labels only if one of `featurizers` is supervised."""
        is_supervised = any(featurizer.get_model_tags().supervised for featurizer in featurizers)
        if "labels" in self.options and not is_supervised:
            names = "/".join(dict.fromkeys(featurizer.name for featurizer in featurizers))
            raise InputError(f"{names} does not learn from labels. Leave out --labels, or use hddm-guided.")
        return self.read_dataset(with_labels=is_supervised)

    def _open_batches(self, keep: Sequence[str]) -> Batches:
        if isinstance(self.data, Dataset):
            return _split_into_batches(self.data, keep)
        options = {name: value for name, value in self.options.items() if name not in LABEL_OPTIONS}
        return read_batches(self.data, keep=keep, **options)


def select_paths(*values: object) -> list[Path]:
    """Return those of `values` that are paths."""
    return [Path(value) for value in values if isinstance(value, str | PathLike)]


def split_names(names: str | Sequence[str] | None) -> list[str]:
    """Return the names in one comma-separated string, or in a sequence of such strings."""
    values = [names] if isinstance(names, str) else names or ()
    return [name.strip() for value in values for name in value.split(",") if name.strip()]


def check_cache_location(cache: PathInput | None, output_directory: PathInput | None) -> None:
    """Raise if the row-level `cache` is inside `output_directory`, which may be shared or replaced."""
    if cache and output_directory and Path(cache).resolve().is_relative_to(Path(output_directory).resolve()):
        raise InputError(
            f"The cache holds row-level data, so it cannot be inside {output_directory}. "
            "Choose another --cache."
        )


def _split_into_batches(dataset: Dataset, keep: Sequence[str]) -> Batches:
    groups = [] if dataset.groups is None else [dataset.groups]
    columns = {column.name: column for column in (*dataset.covariates, *groups, dataset.ids)}
    kept_names = find_columns(list(columns), "keep", keep, dataset.source.name)
    keys = pl.DataFrame({name: columns[name] for name in (dataset.ids.name, *kept_names)})
    slices = (slice(start, start + BATCH_SIZE) for start in range(0, max(1, len(dataset)), BATCH_SIZE))
    batches = (
        Batch(
            keys[rows],
            dataset.texts[rows],
            None if dataset.notes is None else dataset.notes[rows],
            None if dataset.timeline is None else dataset.timeline[rows],
        )
        for rows in slices
    )
    return Batches(dataset.source, batches)


def _log_exclusions(source: Source) -> None:
    """Log the attrition and the data-quality warnings, unless `build_cohort` has already reported them."""
    if source.database is not None and "labels_file" not in source.settings:
        return
    if source.attrition is not None and source.database is None:
        note_counts = source.attrition["notes"]
        document_count = source.attrition[-1, 1]
        logger.info(
            f"Using {note_counts[-1]:,} of {note_counts[0]:,} notes, in {document_count:,} {source.unit}s. "
            f"{source.description}"
        )
        for step, (before, after) in zip(source.attrition["step"][1:], pairwise(note_counts), strict=True):
            if after < before:
                logger.info(f"  {step}: {after:,} ({before - after:,} dropped)")
    for message, count in source.cautions.items():
        logger.warning(f"  {message}: {count:,}")
