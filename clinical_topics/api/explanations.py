"""The function of the `explain` command."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from math import isnan
from pathlib import Path
from typing import Any

import polars as pl

from clinical_topics.api.fitted_models import resolve_fitted_model
from clinical_topics.api.inputs import Data, InputReader, PathInput
from clinical_topics.api.streaming import OutputSummary, RowCallback
from clinical_topics.api.true_labels import read_true_labels
from clinical_topics.classifiers import Classifier
from clinical_topics.classifiers.explanations.evidence_table import build_evidence_table
from clinical_topics.classifiers.explanations.explainer import Explainer
from clinical_topics.classifiers.explanations.results import ExplainedDocument, Explanation
from clinical_topics.data import Batch, Dataset, Labels
from clinical_topics.report.review import write_review_page
from clinical_topics.storage.atomic import (
    check_output_directory,
    create_restricted_directory,
    stage_directory,
)
from clinical_topics.storage.manifest import write_manifest
from clinical_topics.storage.parquet import open_parquet_output

_KIND = "explanation"
_DOCUMENTS_PER_WRITE = 256


def write_explanations(
    predictor: Classifier | PathInput,
    data: Data,
    output_directory: PathInput,
    *,
    label: str | Sequence[str] | None = None,
    sentences: int = 3,
    names: PathInput | None = None,
    terminology: PathInput | None = None,
    mentions: Any = None,
    encoder: str | None = None,
    on_progress: RowCallback | None = None,
    **input_options: Any,
) -> OutputSummary:
    """Write the sentences that raise and lower each prediction, as a table and a chart-review page.

    Parameters
    ----------
    predictor : Classifier or path
        A fitted classifier, or the directory that one was saved in.
    data : Dataset, path or DataFrame
        The documents. If they have labels, the page shows which predictions are wrong.
    output_directory : path
        It gets `restricted/evidence.parquet` and `restricted/index.html`. An earlier result is replaced
        unless it has added or edited files.
    label : str or sequence of str, optional
        The predictor's labels to explain. By default, all.
    sentences : int, default=3
        The maximum number of sentences that raise a score, and of those that lower it.
    names, terminology, mentions, encoder, on_progress, **input_options
        As for `write_predictions`. Notes with markup need `markup`, because offsets depend on it.

    Returns
    -------
    OutputSummary
        Its `path` is that of the table.

    Notes
    -----
    `evidence.parquet` has a row per listed sentence of each document and label, with these columns:

    - `rank`: from 1, by decreasing `contribution`, so the last sentence lowered the score most.
    - `start`, `end`: the sentence is `text[start:end]` in the document that `read_dataset` returns.
    - `contribution`: in the calibrated log odds of `scores`, before the probabilities of a multi-class task
      are scaled to sum to 1. Values under 0.0001 are not listed.
    - `note_id`, `available_at`: the sentence's note, for a cohort or with `unit` or `time`. Numeric times are
      in hours.

    `nblr`, and `tfidf` with logistic regression, are explained in closed form. For other models that count
    terms, a sentence's counts are subtracted and the rest is scored again. For those that read text, the
    sentence is replaced by a paragraph break, unless it is a heading or ends in a colon.

    Examples
    --------
    >>> import polars as pl
    >>> from clinical_topics import train_classifier
    >>> texts = [f"{'chest pain' if index % 2 else 'dry cough'} {index}" for index in range(40)]
    >>> notes = pl.DataFrame({"text": texts, "angina": [0, 1] * 20})
    >>> predictor = train_classifier(notes, "tfidf", labels="angina")
    >>> pl.read_parquet(write_explanations(predictor, notes, "explained").path).columns
    ['doc_id', 'label', 'rank', 'start', 'end', 'contribution']
    """
    directory = Path(output_directory)
    check_output_directory(directory, _KIND)
    reader = InputReader(data, input_options, mentions)
    if not isinstance(data, Dataset):
        reader.require_exact_offsets()
    batches = reader.read_batches()
    classifier = resolve_fitted_model(
        predictor,
        "predictor",
        names=names,
        terminology=terminology,
        mentions=reader.mentions,
        encoder=encoder,
    )
    explainer = Explainer(classifier, label, sentences)
    first_batch = next(batches.iterator)
    true_labels = read_true_labels(reader, classifier.labels_, "The page will not show true labels.")
    stream = _DocumentStream(explainer, true_labels, on_progress)
    with stage_directory(directory, _KIND) as staged_directory:
        restricted = create_restricted_directory(staged_directory)
        with open_parquet_output(restricted / "evidence.parquet") as write:
            write_review_page(
                restricted / "index.html",
                stream.explain_batches(chain([first_batch], batches), write),
                predictor=classifier,
                source=batches.source,
                id_column=first_batch.keys.columns[0],
            )
        write_manifest(staged_directory, _KIND, model=classifier.name, sentences=int(sentences))
    path = directory / "restricted" / "evidence.parquet"
    description = (
        f"Explained {stream.document_count:,} documents; {stream.empty_count:,} had no word that the "
        f"predictor knows, and have no evidence. Wrote {path}, and {path.with_name('index.html')}, which "
        "holds note text."
    )
    if classifier.provenance_.get("synthetic"):
        description += "\nThe predictor was trained on synthetic data: these are not clinical predictions."
    return OutputSummary(path, stream.document_count, stream.empty_count, description)


@dataclass
class _DocumentStream:
    """Explains documents as the page consumes them, and counts them."""

    explainer: Explainer
    true_labels: Labels | None
    on_progress: RowCallback | None
    document_count: int = 0
    empty_count: int = 0

    def explain_batches(
        self, batches: Iterable[Batch], write: Callable[[pl.DataFrame], None]
    ) -> Iterator[ExplainedDocument]:
        """Yield each document of `batches`, and pass the rows of its evidence to `write`."""
        for batch in batches:
            ids = batch.keys.to_series()
            explanations = self.explainer.explain_texts(batch.texts, batch.notes)
            for start in range(0, max(1, len(ids)), _DOCUMENTS_PER_WRITE):
                rows = slice(start, start + _DOCUMENTS_PER_WRITE)
                documents = [self._build_document(identifier, next(explanations)) for identifier in ids[rows]]
                notes = None if batch.notes is None else batch.notes[rows]
                write(build_evidence_table(ids[rows], [each.explanation for each in documents], notes))
                yield from documents

    def _build_document(self, identifier: str | int, explanation: Explanation) -> ExplainedDocument:
        true_labels = {}
        if self.true_labels is not None:
            values = zip(self.true_labels.names, self.true_labels.values[self.document_count], strict=True)
            true_labels = {
                name: int(value) for name, value in values if name in explanation.labels and not isnan(value)
            }
        self.document_count += 1
        self.empty_count += isnan(explanation[self.explainer.labels[0]].probability)
        if self.on_progress:
            self.on_progress(self.document_count)
        return ExplainedDocument(identifier, explanation, true_labels)
