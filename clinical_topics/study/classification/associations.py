"""Find the topics that best predict each label, described by words that at least 11 patients use."""

import numpy as np
import polars as pl

from clinical_topics.study.classification.design import Study
from clinical_topics.study.classification.fit_job import REPORTED_SEED
from clinical_topics.study.classification.topic_usage import (
    compute_topic_aucs,
    find_displayable_words,
    find_topic_usage,
)
from clinical_topics.threads import limit_threads
from clinical_topics.topics import TopicModel

_TOPICS_PER_LABEL = 3
_WORDS_PER_TOPIC = 8
TOP_TOPICS_SCHEMA = pl.Schema(
    {"model": str, "label": str, "topic": str, "auc": float, "words": list[str], "name": str}
)


def find_top_topics(study: Study, name: str, model: TopicModel) -> pl.DataFrame:
    """List each label's top topics, by the AUC of the topic's proportion alone on the held-out rows."""
    split = study.splits[REPORTED_SEED]
    held_out = np.union1d(split.validation, split.test)
    with limit_threads(1):
        proportions = np.asarray(model.transform(study.corpus[held_out]))
    is_used = find_topic_usage(model, study.corpus[held_out], proportions)
    is_displayable = find_displayable_words(model, study.corpus[split.train], study.excluded_words)
    words = model.top_words(_WORDS_PER_TOPIC, is_displayable)
    topics = model.get_labeled_feature_names()
    topic_names = model.get_topic_names(is_displayable)

    rows = []
    for label, y in zip(study.labels.names, study.labels.values[held_out].T, strict=True):
        auc = compute_topic_aucs(y, proportions, is_used & ~model.hidden_topics_)
        top_indices = np.argsort(-auc, kind="stable")[:_TOPICS_PER_LABEL]
        rows += [
            (name, label, topics[i], auc[i], words[i], topic_names[i]) for i in top_indices if auc[i] > 0.5
        ]
    return pl.DataFrame(rows, schema=TOP_TOPICS_SCHEMA, orient="row")
