"""The function of the `predict` command."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import special

from clinical_topics.api.fitted_models import resolve_fitted_model
from clinical_topics.api.inputs import Data, InputReader, PathInput, select_paths
from clinical_topics.api.meds_output import (
    KeyFinder,
    OutputFormat,
    RowCounter,
    check_format,
    name_label_files,
    stage_meds_directory,
    write_label_predictions,
)
from clinical_topics.api.streaming import OutputSummary, RowCallback, write_rows
from clinical_topics.api.true_labels import read_true_labels
from clinical_topics.classifiers import Classifier
from clinical_topics.classifiers.membership import PATIENT_HASHES
from clinical_topics.classifiers.prediction_table import PredictionTableBuilder
from clinical_topics.data import Batch, Labels
from clinical_topics.errors import InputError
from clinical_topics.storage.parquet import open_parquet_output
from clinical_topics.text import Corpus
from clinical_topics.text.hashing import hash_ids


def write_predictions(
    predictor: Classifier | PathInput,
    data: Data,
    output_path: PathInput,
    *,
    keep: str | Sequence[str] = (),
    format: OutputFormat = "table",
    explain: int = 3,
    names: PathInput | None = None,
    terminology: PathInput | None = None,
    mentions: Any = None,
    encoder: str | None = None,
    cache: PathInput | None = None,
    on_progress: RowCallback | None = None,
    **input_options: Any,
) -> OutputSummary:
    """Write each label's calibrated probability for each document to a Parquet file, with constant memory.

    Parameters
    ----------
    predictor : Classifier or path
        A fitted classifier, or the directory that one was saved in.
    data : Dataset, path or DataFrame
        The documents.
    output_path : path
        The Parquet file. It has the id, the kept columns, `n_tokens` and the probabilities.
    format : {"table", "meds"}, default="table"
        With "meds", `output_path` is a directory for one file per label or class, which `meds-evaluation`
        scores if `data` has labels. `prediction_time` is the cut-off, and the predicted value is true above
        0.5. Documents with no known word or an unknown label are left out, as in `evaluate`.
    explain : int, default=3
        For a topic model, the number of topics to give for each prediction. Each has `topic`, `words`, `name`
        and `push`: the coefficient times the standardized feature, or LightGBM's SHAP value. An unused topic
        is never listed, nor a topic beside its own ancestor. 0 is much faster with LightGBM.
    names : path, optional
        A names file that renames and hides the saved predictor's topics. See `write_topic_names`.
    keep, terminology, mentions, encoder, cache, on_progress, **input_options
        As for `write_features`.

    Returns
    -------
    OutputSummary

    Examples
    --------
    >>> import polars as pl
    >>> from clinical_topics import train_classifier
    >>> texts = [f"{'chest pain' if index % 2 else 'dry cough'} {index}" for index in range(40)]
    >>> notes = pl.DataFrame({"text": texts, "angina": [0, 1] * 20})
    >>> predictor = train_classifier(notes, "tfidf", labels="angina")
    >>> pl.read_parquet(write_predictions(predictor, notes, "predictions.parquet").path).columns
    ['doc_id', 'n_tokens', 'probability: angina']
    """
    path = Path(output_path)
    check_format(format, path)
    if format == "meds" and keep:
        raise InputError("--format meds allows no further columns. Omit --keep.")
    reader = InputReader(data, input_options, mentions)
    batches = reader.read_batches(keep)
    classifier = resolve_fitted_model(
        predictor,
        "predictor",
        terminology=terminology,
        mentions=reader.mentions,
        encoder=encoder,
        names=names,
    )
    corpora = ((batch, Corpus(batch.texts, cache=cache, notes=batch.notes)) for batch in batches)
    if format == "meds":
        true_labels = read_true_labels(reader, classifier.labels_, "The files will have no true labels.")
        key_finder = KeyFinder.from_reader(reader, batches.source)
        summary = _write_meds_labels(path, corpora, classifier, key_finder, true_labels, on_progress)
    else:
        builder = PredictionTableBuilder(classifier, explain)
        tables = ((batch.keys, builder.build_table(corpus)) for batch, corpus in corpora)
        summary = _write_table(path, tables, [*reader.paths, *select_paths(predictor)], on_progress)
    if classifier.provenance_.get("synthetic"):
        warning = "The predictor was trained on synthetic data: these are not clinical predictions."
        return replace(summary, description=f"{summary.description}\n{warning}")
    return summary


def _write_table(
    path: Path,
    tables: Iterable[tuple[pl.DataFrame, pl.DataFrame]],
    input_paths: list[Path],
    on_progress: RowCallback | None,
) -> OutputSummary:
    with open_parquet_output(path, input_paths) as write:
        row_count, empty_count = write_rows(tables, write, on_progress)
    description = (
        f"Wrote {row_count:,} rows to {path}; {empty_count:,} had no word that the predictor knows "
        "(n_tokens = 0), and have no probabilities."
    )
    return OutputSummary(path, row_count, empty_count, description)


def _write_meds_labels(
    path: Path,
    corpora: Iterable[tuple[Batch, Corpus]],
    classifier: Classifier,
    key_finder: KeyFinder,
    true_labels: Labels | None,
    on_progress: RowCallback | None,
) -> OutputSummary:
    """Write a file per label. Classes are not normalized, so that they rank rows as `evaluate` does."""
    counter = RowCounter(on_progress)
    file_names = name_label_files(classifier.labels_)
    key_frames = []
    probability_blocks = []
    with stage_meds_directory(
        path, "MEDS predictions", model=classifier.name, labels=file_names
    ) as directory:
        for batch, corpus in corpora:
            keys = key_finder.find_keys(batch).with_row_index("row", counter.row_count)
            rows = counter.select_known_rows(pl.Series(classifier.known_words(corpus)), keys["time"])
            key_frames.append(keys[rows])
            probability_blocks.append(special.expit(classifier.scores(corpus)[rows]).astype(np.float32))
        keys = pl.concat(key_frames)
        if true_labels is not None:
            true_labels = true_labels.select_rows(keys["row"].to_numpy())
        for index, (label, file_name) in enumerate(file_names.items()):
            probabilities = np.concatenate([block[:, index] for block in probability_blocks])
            write_label_predictions(directory / file_name, keys, probabilities, label, true_labels)
    description = (
        f"Wrote {len(file_names):,} file(s) to {path}, one per label. {counter.describe_omissions()}"
    )
    training_hashes = classifier.training_record_.get(PATIENT_HASHES, ())
    if training_count := np.isin(hash_ids(keys["subject_id"].cast(pl.String)), training_hashes).sum():
        description += (
            f"\n{training_count:,} rows have the subject_id of a training patient, which would inflate the "
            "results of meds-evaluation. To score held-out patients, pass only their labels or notes."
        )
    if missing_labels := set(file_names) - set(true_labels.names if true_labels else ()):
        description += (
            f"\nThe input has no true values of {len(missing_labels):,} label(s), so meds-evaluation cannot "
            "score their files. Pass --labels or --labels-file."
        )
    return OutputSummary(path, counter.row_count, counter.empty_count, description)
