"""The readers' results, with one row per document whatever the input format."""

import html
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from clinical_topics.errors import InputError

DEFAULT_ENCODING = "utf-8"
TaskKind = Literal["binary", "multi-class", "multi-label"]


@dataclass(frozen=True)
class Labels:
    """The outcomes of a dataset's documents.

    Attributes
    ----------
    kind : {"binary", "multi-class", "multi-label"}
        The type of task.
    names : tuple of str
        The label or class of each column of `values`. A binary task has one.
    values : ndarray of shape (document_count, len(names))
        1, 0, or NaN for unknown. Classes are one-hot encoded.

    Examples
    --------
    >>> import numpy as np
    >>> Labels("binary", ("aki",), np.array([[1], [0]], np.float32))
    Labels(kind='binary', rows=2, labels=1)
    """

    kind: TaskKind
    names: tuple[str, ...]
    values: NDArray[np.float32]

    def select_rows(self, rows: NDArray | list[int]) -> Labels:
        """Return the labels of `rows`, which is a Boolean mask or a sequence of indices."""
        return replace(self, values=self.values[rows])

    def __repr__(self) -> str:
        # Class names are cell values, so they could be note text or ids if the wrong column was named.
        return f"Labels(kind={self.kind!r}, rows={len(self.values)}, labels={len(self.names)})"


@dataclass(frozen=True)
class DataWarning:
    """A data-quality finding that did not stop the reader.

    Attributes
    ----------
    code : str
        A stable identifier, such as "no_cutoff". Findings from a cohort's manifest have the code "cohort".
    message : str
        The text to display.
    count : int
        The number of affected notes or documents.
    patient_count : int or None
        The number of affected patients, if known.
    """

    code: str
    message: str
    count: int
    patient_count: int | None = None


@dataclass(frozen=True)
class Source:
    """A dataset's provenance. Counts are exact, so a report must suppress the small ones.

    Attributes
    ----------
    name : str
        The name of the file, directory or cohort task.
    unit : {"document", "stay", "encounter", "note"}
        What one row is.
    description, methods : str
        A sentence and a paragraph on how the rows were selected.
    synthetic : bool
        Whether the input is a cohort of a synthetic database.
    database : str or None
        A cohort's database.
    shipped_task : str or None
        The built-in task, if the rows and labels are exactly that task's.
    settings : dict
        The cohort task's settings, or the aggregation options that were passed.
    attrition : polars.DataFrame or None
        Each selection step, and the units, patients and notes that remain after it.
    warnings : tuple of DataWarning
        The data-quality findings.
    unused_columns : tuple of str
        If there is no group column, the columns that could identify the patient.
    label_columns : tuple of str
        The columns that hold labels.
    varying_columns : tuple of str
        The covariates that have several values within a document, and so take its earliest note's.
    has_generated_ids : bool
        Whether the input had no id column, so that ids are row numbers from 1.
    has_generated_note_ids : bool
        Whether the notes that were joined into documents had no id column.
    encoding : str
        The encoding of the input's text files and auxiliary tables.
    provenance : dict
        A cohort's `database_title`, `database_release`, `icd_versions`, `stay_unit` and `stay_unit_plural`.
    is_subset : bool
        Whether the dataset was selected from a larger one by indexing.
    split_path : Path or None
        The subject splits that a MEDS dataset supplies.
    """

    name: str
    unit: str = "document"
    description: str = ""
    methods: str = ""
    synthetic: bool = False
    database: str | None = None
    shipped_task: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    attrition: pl.DataFrame | None = None
    warnings: tuple[DataWarning, ...] = ()
    unused_columns: tuple[str, ...] = ()
    label_columns: tuple[str, ...] = ()
    has_generated_ids: bool = False
    has_generated_note_ids: bool = False
    encoding: str = DEFAULT_ENCODING
    provenance: dict[str, Any] = field(default_factory=dict)
    is_subset: bool = False
    varying_columns: tuple[str, ...] = ()
    split_path: Path | None = None

    @property
    def has_timed_note_rows(self) -> bool:
        """Whether each row is a single note with a time, and not the notes of a stay or a prediction time."""
        return self.unit == "note" or (self.unit == "document" and "time" in self.settings)

    @property
    def cautions(self) -> dict[str, int]:
        """The message and count of each of `warnings`, for display."""
        return {warning.message: warning.count for warning in self.warnings}

    def check_generated_ids(self, unmatched_count: int) -> None:
        """Reject an auxiliary table with unmatched ids if ids are row numbers: it may be off by one."""
        if self.has_generated_ids and unmatched_count:
            raise InputError(
                f"{self.name} has no id column, so its rows are numbered from 1, and {unmatched_count:,} "
                "id(s) here match none of the dataset's rows. Add an id column to both tables, and name it "
                "with --id."
            )

    def __repr__(self) -> str:
        return f"Source(name={self.name!r}, unit={self.unit!r}, synthetic={self.synthetic})"


@dataclass(frozen=True)
class Dataset:
    """Documents with their ids, groups (patients), labels and covariates, all in one order.

    `read_dataset` creates one. `dataset[rows]` selects a subset.

    Attributes
    ----------
    ids : polars.Series
        Each document's unique id.
    texts : polars.Series
        Each document's text. A missing text is the empty string.
    source : Source
        The provenance, attrition and warnings.
    groups : polars.Series or None
        Each document's patient. If None, each document counts as a separate patient.
    labels : Labels or None
        The outcomes, if they were read.
    covariates : polars.DataFrame
        Where known, `age` (or `age_years`) and `n_notes` as numbers, and `sex` (`gender`), `ethnicity`
        (`race`), `insurance` (`payer`), `care_unit` (`first_careunit`) and `record_system` (`dbsource`) as
        text. Other columns keep their names. An age of ">89" or "90+" is 90, and one outside 0 to 120 is
        unknown. If any age is not a number, none is used. A value that changes within an encounter is taken
        from its earliest note, and a note after the cut-off cannot supply `care_unit` or `insurance`.
    hours_to_cutoff : polars.Series or None
        The hours from a document's latest note to its cut-off, or null if it has no notes. None if there
        are no cut-offs.
    notes : polars.Series or None
        For a cohort, or a table read with `unit` or `time`, a list of each document's notes in order: their
        `start` and `end` characters in its text, `note_id`, and `available_at` if there are times.
    timeline : polars.DataFrame or None
        If the notes have times, each document's `patient`, the `start` of its stay, and its `cutoff`, which
        is the prediction time. Any may be null. The times have the type of `available_at`.

    Examples
    --------
    >>> import polars as pl
    >>> from clinical_topics.data import read_dataset
    >>> notes = pl.DataFrame({"text": ["Fever.", "Cough.", "Well."], "age": [70, 40, 81], "aki": [1, 0, 0]})
    >>> dataset = read_dataset(notes, labels="aki")
    >>> dataset[dataset.covariates["age"] >= 65].texts.to_list()
    ['Fever.', 'Well.']
    """

    ids: pl.Series
    texts: pl.Series
    source: Source
    groups: pl.Series | None = None
    labels: Labels | None = None
    covariates: pl.DataFrame = field(default_factory=pl.DataFrame)
    hours_to_cutoff: pl.Series | None = None
    notes: pl.Series | None = None
    timeline: pl.DataFrame | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: slice | ArrayLike) -> Dataset:
        """Select documents by position.

        Parameters
        ----------
        rows : int, slice, sequence of int or Boolean mask
            A sequence or mask may be a list, a NumPy array, or a Polars or pandas Series, whose index is
            ignored. A missing value in a mask is false. No document may be selected twice.

        Returns
        -------
        Dataset
            The selected documents. Its `source` records the selection, so that a report states it,
            and omits published results. Data-quality warnings keep the counts of the whole input.
        """
        indices = _convert_to_indices(rows, len(self))
        subset = replace(
            self,
            ids=self.ids[indices],
            texts=self.texts[indices],
            groups=None if self.groups is None else self.groups[indices],
            labels=self.labels and self.labels.select_rows(indices),
            covariates=pl.DataFrame([column[indices] for column in self.covariates]),
            hours_to_cutoff=None if self.hours_to_cutoff is None else self.hours_to_cutoff[indices],
            notes=None if self.notes is None else self.notes[indices],
            timeline=None if self.timeline is None else self.timeline[indices],
        )
        return subset if len(subset) == len(self) else replace(subset, source=_record_selection(subset))

    def _build_summary(self) -> dict[str, str]:
        summary = {"source": self.source.name, f"{self.source.unit}s": f"{len(self):,}"}
        if self.groups is not None:
            summary["patients"] = f"{self.groups.n_unique():,}"
        if self.labels is not None:
            summary["labels"] = f"{len(self.labels.names):,} ({self.labels.kind})"
        if self.source.synthetic:
            summary["synthetic"] = "yes"
        return summary

    def __repr__(self) -> str:
        return f"Dataset({', '.join(f'{name}: {value}' for name, value in self._build_summary().items())})"

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><th>{html.escape(name)}</th><td>{html.escape(str(value))}</td></tr>"
            for name, value in (self._build_summary() | self.source.cautions).items()
        )
        return f"<table><caption>Dataset</caption>{rows}</table>"


def _convert_to_indices(rows: Any, row_count: int) -> NDArray[np.intp]:
    if hasattr(rows, "to_list") and str(rows.dtype).lower().startswith("bool"):  # A Series may have nulls.
        rows = [value is True for value in rows.to_list()]
    if not isinstance(rows, slice):
        is_tuple = isinstance(rows, tuple)  # As in dataset[row, column].
        rows = np.asarray(rows)
        is_mask = rows.dtype == bool and rows.ndim == 1
        has_indices = np.issubdtype(rows.dtype, np.integer) or not rows.size
        if is_tuple or rows.ndim > 1 or not (is_mask or has_indices):
            raise InputError(
                "A Dataset's index must be an integer, a slice, or a one-dimensional sequence of integers or "
                "Booleans. To select by id or patient, pass a mask such as dataset.ids.is_in(ids)."
            )
        rows = rows.ravel() if rows.size else []
    indices = np.arange(row_count)[rows]
    if len(np.unique(indices)) < len(indices):
        raise InputError("A Dataset's index must not select a row twice, because ids must stay unique.")
    return indices


def _record_selection(subset: Dataset) -> Source:
    """Return the source of `subset`, less any statement that is true only of the whole input."""
    source = subset.source
    if source.attrition is not None:
        has_text = subset.texts.str.contains(r"\S")  # The preceding steps count only units with notes.
        step: dict[str, Any] = {"step": "Subset selected by the analyst"}
        if subset.groups is not None:
            step["patients"] = subset.groups.filter(has_text).n_unique()
        if "n_notes" in subset.covariates:
            step["notes"] = subset.covariates["n_notes"].sum()
        step[f"{source.unit}s"] = has_text.sum()
        steps = source.attrition[:-1] if source.is_subset else source.attrition
        attrition = pl.concat([steps, pl.DataFrame([step])], how="diagonal_relaxed")
        source = replace(source, attrition=attrition[steps.columns])
    if source.is_subset:
        return source
    sentence = f"The analyst selected a subset of the {source.unit}s."
    return replace(
        source,
        description=f"{source.description} {sentence}".strip(),
        methods=f"{source.methods} {sentence}".strip(),
        shipped_task=None,
        warnings=tuple(
            replace(warning, message=f"{warning.message} (counted before the subset was selected)")
            for warning in source.warnings
        ),
        is_subset=True,
    )


@dataclass(frozen=True)
class Batch:
    """Consecutive documents of an input, as `read_batches` yields them.

    Attributes
    ----------
    keys : polars.DataFrame
        The id column, then the columns named in `keep`.
    texts : polars.Series
        Each document's text.
    notes : polars.Series or None
        As in `Dataset`.
    timeline : polars.DataFrame or None
        As in `Dataset`.
    """

    keys: pl.DataFrame
    texts: pl.Series
    notes: pl.Series | None = None
    timeline: pl.DataFrame | None = None

    def __repr__(self) -> str:
        return f"Batch(rows={len(self.texts)}, columns={self.keys.width})"


@dataclass(frozen=True)
class Batches:
    """The result of `read_batches`: an iterable of `Batch` that can be consumed once.

    Attributes
    ----------
    source : Source
        The provenance, attrition and warnings.
    """

    source: Source
    iterator: Iterator[Batch] = field(repr=False)

    def __iter__(self) -> Iterator[Batch]:
        return self.iterator
