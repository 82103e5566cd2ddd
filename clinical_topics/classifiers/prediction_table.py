"""Predictions as a DataFrame."""

import polars as pl
from numpy.typing import NDArray

from clinical_topics.classifiers.base import Classifier
from clinical_topics.text import Texts, as_corpus
from clinical_topics.topics import TopicModel

_WORDS_PER_TOPIC = 5


class PredictionTableBuilder:
    """Tabulates a fitted `classifier`'s predictions, each with `topic_count` topics if it has any."""

    def __init__(self, classifier: Classifier, topic_count: int = 3) -> None:
        self._classifier = classifier
        self._topic_count = topic_count
        topic_model = classifier.get_topic_model() if topic_count else None
        self._descriptions = None if topic_model is None else _describe_topics(topic_model)

    def build_table(self, texts: Texts) -> pl.DataFrame:
        """Return `n_tokens`, `probability: LABEL` for each label, and for a topic model `topics: LABEL`.

        A text with no known word gets nulls, because its prediction does not depend on its content.
        """
        classifier = self._classifier
        corpus = as_corpus(texts)
        topic_columns = {}
        if self._descriptions is None:
            scores = classifier.scores(corpus)
        else:
            scores, topics, contributions = classifier.explain(corpus, self._topic_count)
            for index, label in enumerate(classifier.labels_):
                column = _build_topic_column(self._descriptions, topics[:, index], contributions[:, index])
                topic_columns[f"topics: {label}"] = column
        column_names = [f"probability: {label}" for label in classifier.labels_]
        table = pl.DataFrame(classifier.compute_probabilities(scores), column_names, orient="row")
        table = table.with_columns(**topic_columns)
        token_counts = pl.Series("n_tokens", classifier.known_words(corpus))
        return table.select(token_counts, pl.when(token_counts > 0).then(pl.all()).name.keep())


def _describe_topics(model: TopicModel) -> pl.DataFrame:
    """Return each topic's fields. A format 1 model has no default names, so `name` needs a names file."""
    top_words = model.top_words(_WORDS_PER_TOPIC, model.displayable_words_)
    fields = {"topic": model.get_labeled_feature_names(), "words": list(map(", ".join, top_words))}
    if model.displayable_words_ is not None or model.get_topic_names() != model.get_default_topic_names():
        fields["name"] = model.get_topic_names()
    return pl.DataFrame(fields)


def _build_topic_column(descriptions: pl.DataFrame, topics: NDArray, contributions: NDArray) -> pl.Series:
    pushes = pl.Series("push", contributions.ravel(), pl.Float32)
    entries = descriptions[topics.ravel()].insert_column(2, pushes).to_struct()
    return entries.reshape(topics.shape).arr.to_list()
