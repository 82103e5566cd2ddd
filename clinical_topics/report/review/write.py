"""Write the chart-review page as one offline file."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from clinical_topics.classifiers.base import Classifier
from clinical_topics.classifiers.explanations.results import ExplainedDocument
from clinical_topics.data import Source
from clinical_topics.plotting import SYNTHETIC_NOTICE
from clinical_topics.report.export import render_template
from clinical_topics.report.review.records import sample_records
from clinical_topics.storage import stage_file

_SYNTHETIC_PREDICTOR_NOTICE = "The model was trained on synthetic data: these are not clinical predictions."


def write_review_page(
    path: Path,
    documents: Iterable[ExplainedDocument],
    *,
    predictor: Classifier,
    source: Source,
    id_column: str,
    model_name: str | None = None,
    description: str = "",
) -> int:
    """Write a page on which a clinician reads each prediction's evidence, and agrees or disagrees.

    Parameters
    ----------
    path : Path
        The HTML file, which only its owner can read.
    documents : iterable of ExplainedDocument
        It is consumed entirely. Beyond 1,000 documents or 100 MB, the page has a seeded random sample.
    predictor : Classifier
        The classifier that `documents` explain. It provides the default thresholds.
    source : Source
        The provenance of the documents.
    id_column : str
        The name of the id column in the reviewer's CSV file.
    model_name : str, optional
        Displayed in place of `predictor.name`.
    description : str, optional
        How `documents` were selected, if they are not the whole input.

    Returns
    -------
    int
        The number of documents on the page.

    Examples
    --------
    >>> import clinical_topics as ct
    >>> texts = [f"{word} {day}" for day in range(20) for word in ("cough", "stent")]
    >>> predictor = ct.TextClassifier(ct.TFIDF()).fit(texts, [1, 0] * 20)
    >>> documents = [ExplainedDocument("a", predictor.explain_text("Dry cough."), {})]
    >>> write_review_page(Path("a.html"), documents, predictor=predictor, source=Source("a"), id_column="id")
    1
    """
    records, document_count = sample_records(documents)
    texts = [record.text for record in records]
    training_mask = predictor.has_seen(texts) if predictor.training_record_ else np.zeros(len(texts), bool)
    label_indices = {label: index for index, label in enumerate(predictor.labels_)}
    index = {
        "labels": predictor.labels_,
        "defaultThresholds": predictor.review_thresholds_.tolist(),
        "idColumn": id_column,
        "unit": source.unit,
        "documents": [
            (
                record.id,
                is_trained,
                [(label_indices[label], *values) for label, *values in record.predictions],
            )
            for record, is_trained in zip(records, training_mask.tolist(), strict=True)
        ],
    }
    page = render_template(
        "review.html",
        index=index,
        records=records,
        document_count=document_count,
        trained_count=training_mask.sum(),
        source=source,
        model_name=model_name or predictor.name,
        description=description,
        synthetic=source.synthetic or bool(predictor.provenance_.get("synthetic")),
        SYNTHETIC_NOTICE=SYNTHETIC_NOTICE if source.synthetic else _SYNTHETIC_PREDICTOR_NOTICE,
    )
    with stage_file(path) as staged_path:
        staged_path.write_text(page, encoding="utf-8")
        staged_path.chmod(0o600)
    return len(records)
