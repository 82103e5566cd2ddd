"""Select a model's vocabulary from its training documents."""

import logging
import warnings
from collections.abc import Collection, Sequence
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from clinical_topics.errors import InputError
from clinical_topics.memoization import memoize
from clinical_topics.text.annotation import normalize_section_name
from clinical_topics.text.corpus import Corpus
from clinical_topics.text.languages import load_stop_words
from clinical_topics.text.term_counter import TermCounter
from clinical_topics.text.terms.notation import Phrase, is_concept, parse_term
from clinical_topics.text.tokenizer import Tokenizer
from clinical_topics.text.tokens import MIN_GROUPS, Counts

logger = logging.getLogger(__name__)

MAX_VOCABULARY_SIZE = 500_000


def select_vocabulary(
    corpus: Corpus, tokenizer: Tokenizer, vocabulary: int | Sequence[str] | None
) -> list[str]:
    """Return `vocabulary` if it lists terms, else that many of the most frequent terms (None for all)."""
    if not corpus.has_plain_terms(tokenizer):
        _warn_about_missing_sections(corpus, tokenizer)
    if vocabulary is None:
        return _select_frequent_terms(corpus, tokenizer, None)
    if isinstance(vocabulary, Integral) and vocabulary is not True and int(vocabulary) > 0:
        return _select_frequent_terms(corpus, tokenizer, int(vocabulary))
    if isinstance(vocabulary, str) or not isinstance(vocabulary, Collection):
        raise InputError(f"vocabulary must be a number of words or a list of words, not {vocabulary!r}.")
    words = sorted(vocabulary) if isinstance(vocabulary, set) else list(vocabulary)
    _validate_words(corpus, tokenizer, words)
    return [str(word) for word in words]


@memoize(max_entries=8)
def learn_boilerplate(corpus: Corpus, tokenizer: Tokenizer) -> NDArray[np.uint64]:
    """Return the hashes of the template sentences in `corpus` that `tokenizer` skips."""
    if corpus.has_plain_terms(tokenizer) or "boilerplate" in tokenizer.disable:
        return np.empty(0, np.uint64)
    from clinical_topics.text.terms.learning import find_boilerplate

    return find_boilerplate(corpus.get_term_view(tokenizer), corpus.groups, tokenizer.language)


def count_common_terms(corpus: Corpus, tokenizer: Tokenizer, min_groups: int) -> Counts:
    """Learn and count the terms that `min_groups` use, except stop words, letters and excluded terms."""
    if corpus.has_plain_terms(tokenizer):
        counts = corpus.get_counts(tokenizer)
        ignored_terms = load_stop_words(tokenizer.language) | tokenizer.get_excluded_terms()
        is_allowed = np.array([len(term) > 1 and term not in ignored_terms for term in counts.terms], bool)
    else:
        from clinical_topics.text.terms.learning import propose_terms

        boilerplate = learn_boilerplate(corpus, tokenizer)
        view = corpus.get_term_view(tokenizer)
        terms = propose_terms(view, corpus.groups, boilerplate, tokenizer.disable)
        terms = [
            term
            for term, is_excluded in zip(terms, tokenizer.mark_excluded_terms(terms), strict=True)
            if not is_excluded
        ]
        counts = TermCounter(tokenizer, terms, boilerplate).get_counts(corpus)
        is_allowed = np.ones(len(terms), bool)
    columns = np.flatnonzero(is_allowed & (counts.count_groups_per_term(corpus.groups) >= min_groups))
    return Counts([counts.terms[column] for column in columns.tolist()], counts.matrix[:, columns])


def _warn_about_missing_sections(corpus: Corpus, tokenizer: Tokenizer) -> None:
    """A misspelled entry of `drop_sections` would silently leave that section in."""
    for name in (*tokenizer.sections, *tokenizer.drop_sections):
        if normalize_section_name(name, tokenizer.language) not in corpus.get_term_view(tokenizer).sections:
            logger.warning("No text has the section %r. split_sentences lists the sections of a text.", name)


@memoize(max_entries=8)
def _select_frequent_terms(corpus: Corpus, tokenizer: Tokenizer, max_size: int | None) -> list[str]:
    counts = count_common_terms(corpus, tokenizer, MIN_GROUPS)
    terms = counts.terms
    if not terms:
        raise InputError(
            f"No word is used by at least {MIN_GROUPS} of the {len(np.unique(corpus.groups))} training "
            "patients (or documents), except stop words. Check the text column, or give more notes."
        )
    if max_size is not None:
        frequencies = counts.matrix.sum(axis=0, dtype=np.float64)
        terms = [term for _, term in sorted(zip((-frequencies).tolist(), terms, strict=True))[:max_size]]
    if len(terms) > MAX_VOCABULARY_SIZE:
        raise InputError(
            f"There are {len(terms):,} words, and a vocabulary may have at most {MAX_VOCABULARY_SIZE:,}. "
            "Set vocabulary to a number, such as 50000, to keep the most frequent."
        )
    return sorted(terms)


def _validate_words(corpus: Corpus, tokenizer: Tokenizer, words: list[str]) -> None:
    if not words or not all(isinstance(word, str) for word in words) or len(set(words)) != len(words):
        raise InputError("vocabulary must list at least one word, and each word once.")
    if overlap_count := sum(tokenizer.mark_excluded_terms(words)):
        raise InputError(f"vocabulary lists {overlap_count} of the words in exclude. Remove them from one.")
    is_plain = corpus.has_plain_terms(tokenizer)
    if not is_plain and len(set(map(parse_term, words))) != len(words):
        raise InputError("vocabulary lists a term twice, in spellings such as 'b cell' and 'b-cell'.")
    counts = TermCounter(tokenizer, words).get_counts(corpus)
    seen = set(counts.terms) if is_plain else {words[column] for column in np.unique(counts.matrix.indices)}
    unseen = [word for word in words if word not in seen and not (tokenizer.terminology and is_concept(word))]
    if invalid := [word for word in unseen if word != word.lower() or (is_plain and len(word.split()) != 1)]:
        kind = "one word" if is_plain else "a term"
        raise InputError(f"vocabulary lists {invalid[0]!r}, but each entry must be {kind} in lower case.")
    # Published word lists contain special tokens such as _eos_, so these only cause a warning.
    if special := [word for word in unseen if not _is_countable(word, is_plain)]:
        warnings.warn(
            f"{len(special)} of the listed words, such as {special[0]!r}, will always count 0: "
            "a word starts with a letter and has no punctuation.",
            stacklevel=2,
        )
    forms = {} if is_plain else corpus.get_term_view(tokenizer).forms
    if uncounted := [word for word in unseen if word in forms]:
        warnings.warn(
            f"{len(uncounted)} of the listed words, such as {uncounted[0]!r}, occur but count 0 in every "
            "training text. A word does not count where it is negated, or part of a cue, a heading or a "
            "listed phrase. To count every occurrence, set plain_words=True.",
            stacklevel=2,
        )
    if len(unseen) == len(words):
        raise InputError("No text has a word of the listed vocabulary.")


def _is_countable(term: str, is_plain: bool) -> bool:
    if is_plain:
        return term.isalnum() and term[0].isalpha()
    parsed = parse_term(term)
    if not isinstance(parsed, Phrase):
        return True
    return any(map(str.isalpha, term)) and all(form.isalnum() or form in "+-" for form in parsed.forms)
