"""The results of explaining a prediction. Offsets count the characters (code points) of the document."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

type Span = tuple[int, int]
type Method = Literal["closed form", "deletion"]


class Note(NamedTuple):
    """The part `start:end` of a document that one note fills. `available_at` may be a number of hours."""

    start: int
    end: int
    note_id: str | int | None = None
    available_at: datetime | float | None = None

    def __repr__(self) -> str:
        return f"Note(start={self.start}, end={self.end})"  # An id or a time can identify a patient.

    def format_time(self) -> str:
        """Return `available_at` for display, or an empty string if it is unknown."""
        if isinstance(self.available_at, datetime):
            return self.available_at.strftime("%Y-%m-%d %H:%M %Z").strip()
        return "" if self.available_at is None else f"hour {self.available_at:g}"


class TermEvidence(NamedTuple):
    """A `term` as the model reads it, such as "no effusion", and its contribution.

    That is the log odds lost by deleting it everywhere, divided by the number of distinct sentences with it.
    """

    term: str
    start: int
    end: int
    contribution: float


class SentenceEvidence(NamedTuple):
    """A sentence, and the log odds that the document loses if it is deleted together with its `repeats`.

    Sentences that mask each other, by stating the same finding, share their joint loss instead.
    `note_index` refers to `Explanation.notes`. `terms` are by decreasing absolute contribution.
    """

    rank: int
    start: int
    end: int
    contribution: float
    note_index: int
    terms: tuple[TermEvidence, ...] = ()
    repeats: tuple[Span, ...] = ()

    def select_main_terms(self, count: int = 3) -> list[TermEvidence]:
        """Return the first `count` terms with distinct spans: a number gives a term for each of its bins."""
        terms_by_span: dict[Span, TermEvidence] = {}
        for term in self.terms:
            terms_by_span.setdefault((term.start, term.end), term)
        return list(terms_by_span.values())[:count]


class TopicEvidence(NamedTuple):
    """A branch of the topic tree, and the log odds that it adds relative to the average training document.

    `path` has the names of its top topic and of the strongest child at each level, and `topic` is the feature
    name of the last. `terms` are those of the listed sentences that these topics generate with a probability
    of at least 0.2, and that have the same sign. Hidden topics are omitted.
    """

    topic: str
    path: tuple[str, ...]
    contribution: float
    terms: tuple[str, ...] = ()


@dataclass(frozen=True)
class LabelExplanation:
    """The prediction of one label for one document, with its evidence.

    Attributes
    ----------
    label : str
    log_odds, probability : float
        As `scores` and `predict_proba` give them. NaN if the model knows no word of the document.
    sentences : tuple of SentenceEvidence
        By decreasing contribution: those that raise the score most, then those that lower it most.
    topics : tuple of TopicEvidence
        By decreasing absolute contribution. Empty without a topic model.
    note_probabilities : tuple of float
        The probability from the notes up to and including each of `Explanation.notes`.
    """

    label: str
    log_odds: float
    probability: float
    sentences: tuple[SentenceEvidence, ...] = field(default=(), repr=False)
    topics: tuple[TopicEvidence, ...] = field(default=(), repr=False)
    note_probabilities: tuple[float, ...] = field(default=(), repr=False)


@dataclass(frozen=True, repr=False)  # The default repr would reveal the text.
class Explanation:
    """The evidence for one document's predictions. `explanation[label]` is a `LabelExplanation`.

    Attributes
    ----------
    text : str
        The document that the offsets refer to.
    notes : tuple of Note
        In time order. A document that was not joined from notes has one.
    labels : dict of str to LabelExplanation
    method : {"closed form", "deletion"}
        How the contributions were computed.
    """

    text: str
    notes: tuple[Note, ...]
    labels: dict[str, LabelExplanation]
    method: Method

    def __getitem__(self, label: str) -> LabelExplanation:
        return self.labels[label]

    def __repr__(self) -> str:
        return f"Explanation(label_count={len(self.labels)}, note_count={len(self.notes)})"

    def _repr_html_(self) -> str:
        from clinical_topics.classifiers.explanations.display import render_explanation

        return render_explanation(self)


class ExplainedDocument(NamedTuple):
    """A document's `id` and `explanation`, and its true labels (0 or 1) where they are known."""

    id: str | int
    explanation: Explanation
    true_labels: dict[str, int]

    def __repr__(self) -> str:
        return f"ExplainedDocument({self.explanation!r})"
