"""Compose each topic's default name from its top terms."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from clinical_topics.text.terms.notation import list_components

if TYPE_CHECKING:
    from clinical_topics.topics.base import TopicModel
    from clinical_topics.topics.seeds import Seeds

CANDIDATE_COUNT = 8
_MAX_TERM_COUNT = 3
_MIN_RELATIVE_SCORE = 0.02
_MAX_NAME_LENGTH = 36  # In characters. A single term may be longer.


def compose_default_names(model: "TopicModel", allowed: NDArray[np.bool_], seeds: "Seeds") -> list[str]:
    """Name each topic of `model` by its label, by its key in `seeds`, or by its top `allowed` terms."""
    ranked_terms = []
    for topic, columns in enumerate(model.select_top_word_indices(CANDIDATE_COUNT, allowed)):
        terms = model.effective_tokenizer.format_terms([model.words_[column] for column in columns])
        probabilities = model.components_[:, columns]
        level_sums = probabilities[model.levels_ == model.levels_[topic]].sum(axis=0)
        ranked_terms.append(rank_name_terms(probabilities[topic], level_sums, terms))
    # A seeded topic's name would confirm that a patient has a rare seed term.
    seed_names = {
        topic: name for name, topic in model.get_seeded_topics().items() if allowed[seeds.columns[name]].any()
    }
    return compose_names(ranked_terms, model.levels_, model.topic_labels_ | seed_names)


def extract_words(term: str) -> set[str]:
    """Return the words of a displayed `term`, without an assertion prefix such as "no"."""
    return set(filter(str.isalnum, list_components(term.casefold())))


def rank_name_terms(probabilities: NDArray, level_sums: NDArray, terms: Sequence[str]) -> list[str]:
    """Rank a topic's `terms` by probability and by specificity within the level. A phrase counts double."""
    is_phrase = np.array([len(extract_words(term)) > 1 for term in terms], bool)
    scores = probabilities * np.sqrt(probabilities / level_sums) * (1 + is_phrase)
    min_score = _MIN_RELATIVE_SCORE * scores.max(initial=0)
    return [terms[index] for index in np.argsort(-scores, kind="stable") if scores[index] >= min_score]


def compose_names(
    ranked_terms: Sequence[Sequence[str]], levels: NDArray, fixed_names: Mapping[int, str]
) -> list[str]:
    """Name each topic that has no entry in `fixed_names`, so that no two names have the same set of terms.

    Coarser topics choose first. A topic with no remaining combination of terms is named by its feature
    column.
    """
    names = dict(fixed_names)
    used_keys = {_get_key(name.split(", ")) for name in names.values()}
    for topic in np.argsort(levels, kind="stable").tolist():
        if topic not in names:
            candidates = _iter_candidates(ranked_terms[topic])
            terms = next((each for each in candidates if _get_key(each) not in used_keys), [f"topic_{topic}"])
            used_keys.add(_get_key(terms))
            names[topic] = ", ".join(terms)
    return [names[topic] for topic in range(len(levels))]


def _get_key(terms: Sequence[str]) -> frozenset[str]:
    return frozenset(term.casefold() for term in terms)


def _iter_candidates(terms: Sequence[str]) -> Iterator[Sequence[str]]:
    """Yield combinations of `terms`, best first, that fit in a name and repeat no word."""
    for first_index, first_term in enumerate(terms):
        for other_count in reversed(range(_MAX_TERM_COUNT)):
            # A third term must rank high, or a short and minor word would displace a long phrase.
            stop = first_index + _MAX_TERM_COUNT + 1 if other_count > 1 else None
            for other_terms in combinations(terms[first_index + 1 : stop], other_count):
                candidate = [first_term, *other_terms]
                words = [word for term in candidate for word in extract_words(term)]
                is_short = len(", ".join(candidate)) <= _MAX_NAME_LENGTH
                if not other_terms or (is_short and len(set(words)) == len(words)):
                    yield candidate
