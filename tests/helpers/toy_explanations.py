"""Explanations with known values, and a predictor that has their labels."""

import math
from datetime import datetime

import numpy as np
import polars as pl

from clinical_topics import TFIDF, TextClassifier
from clinical_topics.classifiers.explanations.results import (
    ExplainedDocument,
    Explanation,
    LabelExplanation,
    Note,
    SentenceEvidence,
    TermEvidence,
    TopicEvidence,
)

MARKUP = "</script><img src=x onerror=alert(1)><!--<script>&amp; {{ 7 * 7 }} $x$"
LABELS = ("sepsis", f"=aki {MARKUP}")
RAISING_SENTENCE = "𠮷 has fever 🤒 and rigors."
LOWERING_SENTENCE = "No <b>infiltrate</b>."
NOTE_TEXTS = (f"😀😀 {MARKUP}\r\n{LOWERING_SENTENCE}", f"{RAISING_SENTENCE} Slept.\u2028{RAISING_SENTENCE}")
TEXT = "\n\n".join(NOTE_TEXTS)
TRAINING_TEXTS = [f"{'fever' if index < 20 else 'well'} day {index}" for index in range(200)]


def fit_toy_predictor():
    """Return a predictor whose labels have the training prevalences 0.1 and 0.3."""
    labels = pl.DataFrame(np.arange(200)[:, None] < [20, 60], LABELS).cast(pl.Int8)
    return TextClassifier(TFIDF()).fit(TRAINING_TEXTS, labels, validation=(TRAINING_TEXTS, labels))


def find_span(substring, start=0):
    return TEXT.index(substring, start), TEXT.index(substring, start) + len(substring)


def make_explanation(*probabilities):
    """Return an explanation of `TEXT` with a probability for each of `LABELS`, in order."""
    notes = (
        Note(*find_span(NOTE_TEXTS[0]), MARKUP, datetime(2101, 3, 4, 5, 6)),
        Note(*find_span(NOTE_TEXTS[1]), 0, datetime(2101, 3, 4, 17, 30)),
    )
    terms = (
        TermEvidence("fever", *find_span("fever"), 0.5),
        TermEvidence("same span", *find_span("fever"), 0.3),
        TermEvidence("has fever", *find_span("has fever"), 0.2),
        TermEvidence(MARKUP, *find_span("rigors"), -0.1),
    )
    span = find_span(RAISING_SENTENCE)
    sentences = (
        SentenceEvidence(1, *span, math.log(3), 1, terms, (find_span(RAISING_SENTENCE, span[1]),)),
        SentenceEvidence(2, *find_span(LOWERING_SENTENCE), -math.log(2), 0),
    )
    topics = (TopicEvidence("topic_7", ("infection", MARKUP), math.log(4), ("fever",)),)
    labels = {
        label: LabelExplanation(label, 0.0, probability, sentences, topics, (0.02, probability))
        for label, probability in zip(LABELS, probabilities, strict=False)
    }
    return Explanation(TEXT, notes, labels, "closed form")


def make_unknown_explanation(text="???"):
    """Return the explanation of a `text` of which the model knows no word."""
    labels = {label: LabelExplanation(label, math.nan, math.nan, (), (), (math.nan,)) for label in LABELS}
    return Explanation(text, (Note(0, len(text)),), labels, "closed form")


def make_documents():
    """Return documents whose ids name their result for the first label, at the threshold 0.1."""
    return [
        ExplainedDocument("tp", make_explanation(0.9, 0.01), {"sepsis": 1}),
        ExplainedDocument("fp", make_explanation(0.1, 0.02), {"sepsis": 0}),
        ExplainedDocument("-fn", make_explanation(0.07, 0.03), {"sepsis": 1}),
        ExplainedDocument(2**53 + 1, make_explanation(0.05, 0.04), {"sepsis": 0}),
        ExplainedDocument("unlabeled", make_explanation(0.6, 0.035), {}),
        ExplainedDocument(MARKUP, make_unknown_explanation(), {"sepsis": 1}),
    ]
