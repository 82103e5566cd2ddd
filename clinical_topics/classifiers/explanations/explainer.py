"""Explain predictions by what the log odds lose when a sentence or a term is deleted."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from math import nan
from typing import TYPE_CHECKING, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from clinical_topics.classifiers.explanations.branches import TopicTree
from clinical_topics.classifiers.explanations.contributions import compute_contributions
from clinical_topics.classifiers.explanations.deletions import (
    Deletions,
    EditedCorpus,
    delete_sentences,
    delete_suffixes,
    delete_terms,
)
from clinical_topics.classifiers.explanations.locations import LocatedDocument, locate_terms
from clinical_topics.classifiers.explanations.results import (
    Explanation,
    LabelExplanation,
    Note,
    SentenceEvidence,
    TermEvidence,
    TopicEvidence,
)
from clinical_topics.errors import InputError
from clinical_topics.estimators.constraints import is_integer
from clinical_topics.text import Texts, as_corpus
from clinical_topics.text.preprocessing import iter_blocks, mark_note_boundaries

if TYPE_CHECKING:
    from clinical_topics.classifiers import Classifier, TextClassifier

_BLOCK_BYTES = 2**20
_COPIES_PER_BATCH = 256
_MIN_CONTRIBUTION = 1e-4  # In log odds. Smaller values can be float32 rounding errors.
_BRANCH_COUNT = 3
_TERMS_PER_BRANCH = 5
_MIN_TERM_POSTERIOR = 0.2  # The probability that a topic of the path generates the term.
_MIN_TERM_RATIO = 0.2  # Of a term's contribution to the largest in its branch.


def explain_documents(
    classifier: Classifier,
    texts: Texts,
    *,
    notes: pl.Series | None = None,
    labels: str | Sequence[str] | None = None,
    sentence_count: int = 3,
) -> Iterator[Explanation]:
    """Yield the explanation of each of `texts`. `notes` is as in a `Dataset`, and `labels` None is all."""
    return Explainer(classifier, labels, sentence_count).explain_texts(as_corpus(texts).texts, notes)


class Explainer:
    """Explains the `labels` of a fitted `classifier` by up to `sentence_count` sentences of either sign."""

    def __init__(
        self, classifier: Classifier, labels: str | Sequence[str] | None, sentence_count: int
    ) -> None:
        check_is_fitted(classifier)
        if not is_integer(sentence_count):
            raise InputError(f"sentences must be an integer of at least 1, not {sentence_count!r}.")
        self._classifier = classifier = classifier.get_selected_model()
        self._sentence_count = sentence_count
        requested_labels = () if labels is None else [labels] if np.isscalar(labels) else labels
        self.labels = list(dict.fromkeys(map(str, requested_labels)) or classifier.labels_)
        if unknown_labels := [label for label in self.labels if label not in classifier.labels_]:
            raise InputError(
                f"The predictor has no label {unknown_labels[0]!r}. It has: {', '.join(classifier.labels_)}."
            )
        self._label_indices = [classifier.labels_.index(label) for label in self.labels]
        self._counter = classifier.term_counter_
        self._uses_encoder = classifier.get_model_tags().requires_encoder
        if self._uses_encoder and any(
            str(getattr(component, "encoder", "")).lower().endswith(".parquet")
            for component in classifier.get_components().values()
        ):
            raise InputError(
                f"This {classifier.name} predictor reads precomputed vectors, and a text with a sentence "
                "deleted has none. Train it with an encoder to explain its predictions."
            )
        self._reads_texts = False  # Observed, because a third-party class does not declare it.
        topic_model = classifier.get_topic_model()
        self._tree = None if topic_model is None else TopicTree(topic_model)

    def explain_texts(self, texts: pl.Series, notes: pl.Series | None = None) -> Iterator[Explanation]:
        """Yield the explanation of each of `texts`, with one block of them in memory at a time."""
        for first_row, block in iter_blocks(texts, _BLOCK_BYTES) if len(texts) else ():
            block_notes = None if notes is None else notes.slice(first_row, len(block))
            documents = locate_terms(mark_note_boundaries(block, block_notes), self._counter)
            for row, document in enumerate(documents, first_row):
                records = [] if notes is None or notes[row] is None else notes[row].to_list()
                document_notes = tuple(Note(**record) for record in records) or (Note(0, len(document.text)),)
                if document_notes[-1].end != len(document.text):
                    raise InputError(
                        f"Text {row + 1} does not match its notes. After editing texts, set notes=None."
                    )
                with self._use_mentions(document.text):
                    explanation = self._explain_document(document, document_notes)
                yield replace(explanation, text=texts[row])

    def _use_mentions(self, text: str) -> AbstractContextManager[None]:
        if self._counter.tokenizer.mentions is None:
            return nullcontext()
        from clinical_topics.text.concepts.mentions import use_mentions_of

        return use_mentions_of(text)

    def _explain_document(self, document: LocatedDocument, notes: tuple[Note, ...]) -> Explanation:
        classifier = self._classifier
        prefixes = EditedCorpus(delete_suffixes(document, [note.end for note in notes[:-1]]), self._counter)
        scores = classifier.scores(prefixes)
        self._reads_texts |= prefixes.were_texts_read
        probabilities = classifier.compute_probabilities(scores)[:, self._label_indices]
        has_words = classifier.known_words(prefixes) > 0
        probabilities[~has_words] = nan
        sentences: list[tuple[SentenceEvidence, ...]] = [()] * len(self.labels)
        topics: list[tuple[TopicEvidence, ...]] = [()] * len(self.labels)
        if has_words[-1]:
            sentences = self._find_sentences(document, notes)
            if self._tree is not None:
                topics = self._find_topics(self._tree, document, prefixes, sentences)
        log_odds = np.where(has_words[-1], scores[-1, self._label_indices], nan).tolist()
        rows = zip(self.labels, log_odds, sentences, topics, probabilities.T.tolist(), strict=True)
        labels = {
            label: LabelExplanation(label, score, history[-1], evidence, branches, tuple(history))
            for label, score, evidence, branches, history in rows
        }
        has_closed_form = classifier.build_linear_model(document.columns[:0]) is not None
        return Explanation(document.text, notes, labels, "closed form" if has_closed_form else "deletion")

    def _compute_losses(self, deletions: Deletions) -> NDArray[np.float64]:
        """Return the calibrated log odds that each of `deletions` loses, with a column per label."""
        if (linear_model := self._classifier.build_linear_model(deletions.document.columns)) is not None:
            slopes = self._classifier.arrays_["calibration.slopes"]
            return (slopes * linear_model.compute_losses(deletions))[:, self._label_indices]
        losses = np.zeros((len(deletions), len(self.labels)))
        has_effect = np.diff(deletions.counts.indptr) > 0
        has_effect[deletions.span_rows] |= self._reads_texts
        all_rows = np.flatnonzero(has_effect)
        for start in range(0, len(all_rows), _COPIES_PER_BATCH):
            rows = all_rows[start : start + _COPIES_PER_BATCH]
            scores = self._classifier.scores(EditedCorpus(deletions[rows], self._counter))
            losses[rows] = (scores[-1] - scores[:-1])[:, self._label_indices]
        return losses

    def _find_sentences(
        self, document: LocatedDocument, notes: tuple[Note, ...]
    ) -> list[tuple[SentenceEvidence, ...]]:
        """Return the evidence of each label."""
        contributions = compute_contributions(
            document.group_count,
            document.first_occurrences,
            lambda sets: self._compute_losses(delete_sentences(document, sets)),
        )
        selections = [_select_extremes(column, self._sentence_count) for column in contributions.T]
        terms = self._find_terms(document, selections)
        copies: dict[int, list[tuple[int, int]]] = {}
        for group, span in zip(
            document.sentence_groups.tolist(), document.sentence_spans.tolist(), strict=True
        ):
            copies.setdefault(group, []).append(tuple(span))
        note_starts = [note.start for note in notes]

        def build_evidence(label: int, rank: int, group: int) -> SentenceEvidence:
            (start, end), *repeats = copies[group]
            note_index = bisect_right(note_starts, start) - 1
            contribution = contributions[group, label].item()
            return SentenceEvidence(
                rank, start, end, contribution, note_index, terms[label, group], tuple(repeats)
            )

        return [
            tuple(build_evidence(label, rank, group) for rank, group in enumerate(groups, 1))
            for label, groups in enumerate(selections)
        ]

    def _find_terms(
        self, document: LocatedDocument, selections: list[list[int]]
    ) -> dict[tuple[int, int], tuple[TermEvidence, ...]]:
        """Return the terms of each label and each sentence group of its selection."""
        selected_groups = [group for groups in selections for group in groups]
        term_ids = np.unique(document.term_ids[np.isin(document.term_groups, selected_groups)])
        deletions = delete_terms(document, term_ids)
        if self._uses_encoder:  # Encoding the document once per term would take several times as long.
            deletions = deletions.drop_text_edits()
        occurrences = [document.first_occurrences[term_id] for term_id in term_ids.tolist()]
        contributions = self._compute_losses(deletions).T / [len(groups) for groups in occurrences]
        names = self._counter.tokenizer.format_terms(
            [document.terms[term_id] for term_id in term_ids.tolist()]
        )
        spans = document.term_spans.tolist()
        group_terms: dict[int, list[tuple[int, ...]]] = {}
        for row, first_by_group in enumerate(occurrences):
            for group, occurrence in first_by_group.items():
                group_terms.setdefault(group, []).append((row, *spans[occurrence]))
        terms = {}
        for label, (groups, values) in enumerate(zip(selections, contributions.tolist(), strict=True)):
            for group in groups:
                evidence = [
                    TermEvidence(names[row], start, end, values[row])
                    for row, start, end in group_terms.get(group, ())
                    if abs(values[row]) >= _MIN_CONTRIBUTION
                ]
                terms[label, group] = tuple(sorted(evidence, key=lambda term: -abs(term.contribution)))
        return terms

    def _find_topics(
        self,
        tree: TopicTree,
        document: LocatedDocument,
        prefixes: EditedCorpus,
        sentences: list[tuple[SentenceEvidence, ...]],
    ) -> list[tuple[TopicEvidence, ...]]:
        """Return each label's branches, with the terms of its `sentences` that they generate."""
        classifier = cast("TextClassifier", self._classifier)
        proportions = tree.model.compute_features(prefixes[-1].as_new_patients())
        contributions = np.vstack(list(classifier.iter_topic_contributions(proportions, self._label_indices)))
        is_generated = tree.compute_term_posteriors(proportions[0], document.columns) >= _MIN_TERM_POSTERIOR
        term_names = np.array(self._counter.tokenizer.format_terms(document.terms), object)
        topic_names = tree.model.get_topic_names()
        feature_names = tree.model.get_feature_names_out()

        def build_evidence(path: list[int], contribution: float, terms: list[TermEvidence]) -> TopicEvidence:
            generated = set(term_names[is_generated[path].any(axis=0)])
            terms = [
                term for term in terms if term.contribution * contribution > 0 and term.term in generated
            ]
            names = (
                term.term for term in terms if term.contribution / terms[0].contribution >= _MIN_TERM_RATIO
            )
            path_names = tuple(topic_names[topic] for topic in path)
            top_terms = tuple(dict.fromkeys(names))[:_TERMS_PER_BRANCH]
            return TopicEvidence(feature_names[path[-1]], path_names, contribution, top_terms)

        topics = []
        for branches, evidence in zip(
            tree.select_branches(contributions, _BRANCH_COUNT), sentences, strict=True
        ):
            terms = [term for sentence in evidence for term in sentence.terms]
            terms.sort(key=lambda term: -abs(term.contribution))
            listed_branches = (branch for branch in branches if abs(branch[1]) >= _MIN_CONTRIBUTION)
            topics.append(tuple(build_evidence(*branch, terms) for branch in listed_branches))
        return topics


def _select_extremes(contributions: NDArray, count: int) -> list[int]:
    """Return the indices of up to `count` positive and `count` negative values, by decreasing value."""
    order = np.argsort(-contributions, kind="stable")
    values = contributions[order]
    return [
        *order[values >= _MIN_CONTRIBUTION][:count].tolist(),
        *order[values <= -_MIN_CONTRIBUTION][-count:].tolist(),
    ]
