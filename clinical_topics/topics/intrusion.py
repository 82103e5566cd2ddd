"""Draw word-intrusion items (Chang et al., 2009): a topic's top terms, and one term of another topic."""

import hashlib
import logging
from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from clinical_topics.errors import InputError
from clinical_topics.privacy import MIN_PATIENTS
from clinical_topics.topics.base import TopicModel
from clinical_topics.topics.names import extract_words

logger = logging.getLogger(__name__)

TERM_COLUMNS = [f"term_{position}" for position in range(1, 7)]
RATINGS = (1, 2, 3)
_TOP_TERM_COUNT = len(TERM_COLUMNS) - 1
# An intruder's probability in the topic, relative to the topic's listed terms and to its own topic.
_MAX_INTRUDER_RATIO = 0.1


def draw_key(models: Mapping[str, TopicModel], topic_count: int, seed: int) -> pl.DataFrame:
    """Draw up to `topic_count` items for each of `models`, in one random order.

    The columns are `item`, `TERM_COLUMNS`, `answer` (the intruder's position), `model` and `topic`. Item ids
    contain a hash of the key, so that a sheet is never scored with another key.
    """
    rng = np.random.default_rng(seed)
    rows = []
    for name, model in models.items():
        if model.displayable_words_ is None:
            raise InputError(
                f"This format 1 model does not record which words {MIN_PATIENTS} patients use. Fit it again."
            )
        items = list(_draw_items(model, rng))
        if not items:
            raise InputError(
                f"No topic of {name} has {_TOP_TERM_COUNT} terms that {MIN_PATIENTS} patients use, and an "
                "unrelated term in another topic. Fit at least 2 topics, on more notes."
            )
        selected = rng.permutation(len(items))[:topic_count]
        logger.info(
            f"{name}: {len(selected):,} items, drawn from the {len(items):,} of its {len(model.levels_):,} "
            "topics that are visible and have enough terms and an intruder."
        )
        title = f"{name} (synthetic data)" if model.provenance_.get("synthetic") else name
        rows += [(*items[index][1:], title, items[index][0]) for index in selected]
    rows = [rows[index] for index in rng.permutation(len(rows))]
    key_hash = hashlib.sha256(repr(rows).encode()).hexdigest()[:6]
    rows = [(f"q{number:03}-{key_hash}x", *row) for number, row in enumerate(rows, 1)]
    return pl.DataFrame(rows, ["item", *TERM_COLUMNS, "answer", "model", "topic"], orient="row")


def _draw_items(model: TopicModel, rng: np.random.Generator) -> Iterator[tuple]:
    """Yield each eligible topic's feature name, its shuffled terms and the position of the intruder."""
    top_columns = model.select_top_word_indices(_TOP_TERM_COUNT, model.displayable_words_)
    visible_topics = np.flatnonzero(~model.hidden_topics_).tolist()
    columns = sorted({column for topic in visible_topics for column in top_columns[topic].tolist()})
    formatted = model.effective_tokenizer.format_terms([model.words_[column] for column in columns])
    terms = dict(zip(columns, formatted, strict=True))
    words = {column: extract_words(term) for column, term in terms.items()}
    peak_probabilities = model.components_.max(axis=0)
    for topic in visible_topics:
        topic_columns = top_columns[topic].tolist()
        if len({terms[column].casefold() for column in topic_columns}) < _TOP_TERM_COUNT:
            continue
        probabilities = model.components_[topic]
        limits = _MAX_INTRUDER_RATIO * np.minimum(peak_probabilities, probabilities[topic_columns].min())
        topic_words = set().union(*(words[column] for column in topic_columns))
        candidates = [
            column
            for column in columns
            if probabilities[column] < limits[column] and topic_words.isdisjoint(words[column])
        ]
        if candidates:
            intruder = rng.choice(candidates)
            shuffled = rng.permutation([*topic_columns, intruder]).tolist()
            yield f"topic_{topic}", *(terms[column] for column in shuffled), shuffled.index(intruder) + 1
