"""The function of the `featurize` command."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa
from scipy import sparse

from clinical_topics.api.fitted_models import resolve_fitted_model
from clinical_topics.api.inputs import Data, InputReader, PathInput, select_paths
from clinical_topics.api.meds_output import (
    KeyFinder,
    OutputFormat,
    RowCounter,
    add_extension_columns,
    check_format,
    stage_meds_directory,
    write_events,
)
from clinical_topics.api.patient_ids import read_batches_with_ids, split_id_column
from clinical_topics.api.streaming import OutputSummary, RowCallback, write_rows
from clinical_topics.data import Batch, Dataset
from clinical_topics.data.options import is_disabled
from clinical_topics.data.windows import Windows
from clinical_topics.errors import InputError
from clinical_topics.estimators.featurizer import Featurizer
from clinical_topics.storage.parquet import open_parquet_output
from clinical_topics.text import Corpus
from clinical_topics.text.cumulative_corpus import CumulativeCorpus
from clinical_topics.topics import TopicModel


def write_features(
    model: Featurizer | PathInput,
    data: Data,
    output_path: PathInput,
    *,
    keep: str | Sequence[str] = (),
    window_hours: float | None = None,
    cumulative: bool = False,
    format: OutputFormat = "table",
    group: str | None = None,
    terminology: PathInput | None = None,
    mentions: Any = None,
    encoder: str | None = None,
    cache: PathInput | None = None,
    on_progress: RowCallback | None = None,
    **input_options: Any,
) -> OutputSummary:
    """Write one row of features for each document to a Parquet file, in order, with constant memory.

    Parameters
    ----------
    model : Featurizer or path
        A fitted featurizer, or the directory that one was saved in.
    data : Dataset, path or DataFrame
        The documents.
    output_path : path
        The Parquet file. It has the id, the kept columns, `n_tokens` and the features. Only its owner can
        read it, and an existing file is replaced only if this package wrote it.
    keep : sequence of str, optional
        Columns to copy beside the id.
    window_hours : float, optional
        Write a row for each stay and window of this length, with its `window` index, `window_end` and
        `n_notes`, even if it is empty. Windows run to the cut-off from the time that a cohort's task or
        `cutoff_hours` counts from, or else from admission or the first note. The first also has any earlier
        notes. No row depends on a note that became known after its end. See `read_window_array`.
    cumulative : bool, default=False
        Whether a window has all notes known by its end, and so equals the row for that cut-off.
    format : {"table", "meds"}, default="table"
        With "meds", `output_path` is a directory for a MEDS dataset with an event per feature. Its time is
        the window's end or the cut-off or, for a single note or without a cut-off, the last note's time.
        It is local to `time_zone`, or in UTC if the input names its zones. Empty rows have no events.
    group : str, optional
        The patient column, or "none" for new patients. MEDS, and a model fitted on labels, need it.
    terminology, mentions, encoder
        What a saved `model` needs in order to load, as for `load`.
    cache : path, optional
        A directory that keeps embeddings between runs. It holds row-level data.
    on_progress : callable, optional
        Receives the number of documents written so far.
    **input_options
        Arguments of `read_dataset`, if `data` is not a Dataset.

    Returns
    -------
    OutputSummary

    Examples
    --------
    >>> import polars as pl
    >>> from clinical_topics import fit_featurizer
    >>> notes = pl.DataFrame({"text": ["chest pain", "dry cough"] * 5})
    >>> summary = write_features(fit_featurizer(notes, "lda", topics=2), notes, "features.parquet")
    >>> pl.read_parquet(summary.path).columns
    ['doc_id', 'n_tokens', 'topic_0', 'topic_1']
    """
    path = Path(output_path)
    check_format(format, path)
    windows = _create_windows(window_hours, cumulative, data, mentions)
    if not isinstance(data, Dataset):
        input_options |= {"group": group, "all_versions": windows is not None}
    reader = InputReader(data, input_options, mentions)
    featurizer = resolve_fitted_model(
        model, "model", terminology=terminology, mentions=reader.mentions, encoder=encoder
    )
    kept_columns = [keep] if isinstance(keep, str) else keep
    batches, id_column = read_batches_with_ids(featurizer, reader, kept_columns, group)

    def featurize_batch(batch: Batch) -> _FeaturizedBatch:
        keys, ids = split_id_column(batch.keys, id_column, kept_columns) if id_column else (batch.keys, None)
        corpus_class = CumulativeCorpus if cumulative else Corpus
        corpus = corpus_class(batch.texts, ids, cache=cache, notes=batch.notes)
        if featurizer.requires_groups and ids is None:
            corpus = corpus.as_new_patients()
        token_counts = pl.Series("n_tokens", featurizer.count_words(corpus).sum(axis=1, dtype=int))
        return _FeaturizedBatch(replace(batch, keys=keys), token_counts, featurizer.compute_features(corpus))

    results = map(featurize_batch, windows.split_batches(batches) if windows else batches)
    if format == "meds":
        summary = _write_meds_dataset(
            path, results, featurizer, KeyFinder.from_reader(reader, batches.source), on_progress
        )
    else:
        summary = _write_table(path, results, featurizer, [*reader.paths, *select_paths(model)], on_progress)
    return replace(summary, description=f"{summary.description}\n{_describe_training_data(featurizer)}")


class _FeaturizedBatch(NamedTuple):
    batch: Batch
    token_counts: pl.Series
    features: Any


def _create_windows(hours: float | None, cumulative: bool, data: Data, mentions: Any) -> Windows | None:
    if hours is None:
        if cumulative:
            raise InputError("--cumulative applies to windows. Pass their length as --window-hours.")
        return None
    if mentions is not None:
        raise InputError(
            "--window-hours cannot use --mentions, which another linker found in whole documents, later "
            "notes included. Fit the model with --terminology."
        )
    version = data.source.settings.get("version") if isinstance(data, Dataset) else None
    if version is not None and not is_disabled(version):
        raise InputError(
            "window_hours needs every version of each note, and this Dataset has only the last. Pass the "
            "file or DataFrame, with the options of read_dataset."
        )
    return Windows(hours, cumulative)


def _write_table(
    path: Path,
    results: Iterable[_FeaturizedBatch],
    featurizer: Featurizer,
    input_paths: list[Path],
    on_progress: RowCallback | None,
) -> OutputSummary:
    names = featurizer.get_feature_names_out().tolist()
    tables = (
        (batch.keys, _convert_to_frame(features, names).insert_column(0, token_counts))
        for batch, token_counts, features in results
    )
    # Proportions are all distinct, so dictionary encoding and compression would only cost time.
    with open_parquet_output(path, input_paths, use_dictionary=False, compression="none") as write:
        row_count, empty_count = write_rows(tables, write, on_progress)
    description = (
        f"Wrote {row_count:,} rows to {path}; {empty_count:,} had no word of the model's vocabulary "
        "(n_tokens = 0)."
    )
    return OutputSummary(path, row_count, empty_count, description)


def _write_meds_dataset(
    path: Path,
    results: Iterable[_FeaturizedBatch],
    featurizer: Featurizer,
    key_finder: KeyFinder,
    on_progress: RowCallback | None,
) -> OutputSummary:
    names = featurizer.get_feature_names_out().tolist()
    codes = [f"{featurizer.name.upper()}//{name}" for name in names]
    descriptions = featurizer.get_topic_names() if isinstance(featurizer, TopicModel) else names
    counter = RowCounter(on_progress)

    def select_rows(result: _FeaturizedBatch) -> tuple[pl.DataFrame, Any]:
        keys = key_finder.find_keys(result.batch, prefer_note_time=True)
        rows = counter.select_known_rows(result.token_counts, keys["time"])
        return add_extension_columns(keys, result.batch.keys)[rows], result.features[rows]

    with stage_meds_directory(path, "MEDS dataset", model=featurizer.name) as directory:
        event_count = write_events(directory, map(select_rows, results), codes, descriptions)
    description = f"Wrote {event_count:,} events to {path}. {counter.describe_omissions()}"
    return OutputSummary(path, counter.row_count, counter.empty_count, description)


def _describe_training_data(featurizer: Featurizer) -> str:
    """Say which rows the model was fitted on, since their features cannot serve as a test set."""
    prefix = f"The model was fitted on {featurizer.fitted_on_['documents']:,} documents"
    training_input = featurizer.provenance_.get("input")
    if not training_input:
        return f"{prefix}."
    if split_file := training_input["split_file"]:
        return f"{prefix} of {training_input['name']}: the training set of {split_file}."
    return f"{prefix} of {training_input['name']}, with no patients held out. `fit --split` holds some out."


def _convert_to_frame(features: Any, names: list[str]) -> pl.DataFrame:
    """Return one column per feature or, for sparse `features`, a list of words and a list of weights."""
    if not sparse.issparse(features):
        return pl.DataFrame(features, names, orient="row")
    lists = {"words": pa.array(names).take(features.indices), "weights": features.data}
    return pl.DataFrame(
        {name: pa.LargeListArray.from_arrays(features.indptr, values) for name, values in lists.items()}
    )
