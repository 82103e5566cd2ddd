"""Serialize explained documents for the page's script, and sample those that fit on one page."""

import heapq
import math
import random
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from jinja2.utils import htmlsafe_json_dumps

from clinical_topics.classifiers.explanations.results import ExplainedDocument, LabelExplanation, Note

MAX_DOCUMENTS = 1_000
MAX_BYTES = 100_000_000


@dataclass(frozen=True, repr=False)  # The default repr would reveal the text.
class Record:
    """A document on the page. `predictions` has a label, probability and true label for each list row."""

    id: str
    text: str
    predictions: list[tuple[str, float | None, int | None]]
    json: str  # Marked as safe inside a script element.


def sample_records(documents: Iterable[ExplainedDocument]) -> tuple[list[Record], int]:
    """Return a seeded random sample of `documents` in input order, and the count of all of them.

    Documents are admitted by decreasing random priority until `MAX_DOCUMENTS` or `MAX_BYTES` would be
    exceeded, so memory is constant. The sample always has one document, if the input does.
    """
    generator = random.Random(0)
    heap: list[tuple[float, int, Record]] = []
    min_priority = 0.0
    byte_count = 0
    document_count = 0
    for document_count, document in enumerate(documents, start=1):
        priority = generator.random()
        if priority < min_priority:
            continue
        record = _build_record(document)
        heapq.heappush(heap, (priority, document_count, record))
        byte_count += len(record.json)
        while len(heap) > 1 and (len(heap) > MAX_DOCUMENTS or byte_count > MAX_BYTES):
            min_priority, _, evicted = heapq.heappop(heap)
            byte_count -= len(evicted.json)
    return [record for _, _, record in sorted(heap, key=lambda entry: entry[1])], document_count


def _build_record(document: ExplainedDocument) -> Record:
    explanation = document.explanation
    predictions = [
        (label, _replace_nan(prediction.probability), document.true_labels.get(label))
        for label, prediction in explanation.labels.items()
    ]
    details = {
        "text": explanation.text,
        "notes": list(map(_serialize_note, explanation.notes)),
        "evidence": list(map(_serialize_evidence, explanation.labels.values())),
    }
    json = htmlsafe_json_dumps(details, separators=(",", ":"), allow_nan=False)
    return Record(str(document.id), explanation.text, predictions, json)


def _serialize_note(note: Note) -> tuple[int, int, str, str]:
    return note.start, note.end, "" if note.note_id is None else str(note.note_id), note.format_time()


def _serialize_evidence(prediction: LabelExplanation) -> dict[str, Any]:
    """Return arrays in place of objects, which would double the size of the page."""
    return {
        "sentences": [
            (
                [(sentence.start, sentence.end), *sentence.repeats],
                round(sentence.contribution, 4),
                sentence.note_index,
                [(*term[:3], round(term.contribution, 4)) for term in sentence.select_main_terms()],
            )
            for sentence in prediction.sentences
        ],
        "topics": [
            (topic.topic, topic.path, round(topic.contribution, 4), topic.terms)
            for topic in prediction.topics
        ],
        "probabilities": [_replace_nan(round(value, 6)) for value in prediction.note_probabilities],
    }


def _replace_nan(value: float) -> float | None:
    return None if math.isnan(value) else value
