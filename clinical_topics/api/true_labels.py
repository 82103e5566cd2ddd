"""Read the true labels of the documents that a predictor is applied to."""

import logging
from collections.abc import Sequence

from clinical_topics.api.inputs import LABEL_OPTIONS, InputReader
from clinical_topics.data import Labels
from clinical_topics.errors import InputError

logger = logging.getLogger(__name__)


def read_true_labels(reader: InputReader, predictor_labels: Sequence[str], warning: str) -> Labels | None:
    """Return the input's labels. Unless they were requested, unreadable ones give `warning` and None."""
    is_required = not reader.options.keys().isdisjoint(LABEL_OPTIONS)
    try:
        labels = reader.read_labels(is_required, predictor_labels)
        if labels is not None and set(labels.names).isdisjoint(predictor_labels):
            raise InputError(f"The input has none of the predictor's labels: {', '.join(predictor_labels)}.")
    except InputError as error:
        if is_required:
            raise
        logger.warning(f"{warning} {error}")
        return None
    return labels
