"""Select example passages for each topic. They are row-level data, written only under restricted/."""

import re
from typing import Any

import numpy as np

from clinical_topics.study.exploration.topic_summary import Exploration

_PASSAGE_CHARACTERS = 600
_LEADING_CHARACTERS = 60


def find_examples(exploration: Exploration, count_per_topic: int) -> list[list[dict[str, Any]]]:
    """Return for each topic the documents with its highest proportions, at most one per patient.

    An example has `id`, `proportion` and `segments`: its passage, with the topic's words at the odd indices.
    """
    dataset = exploration.dataset
    examples = []
    for words, proportions in zip(exploration.topics["words"], exploration.proportions.T, strict=True):
        order = np.argsort(-proportions, kind="stable")
        first_per_patient = np.sort(np.unique(exploration.groups[order], return_index=True)[1])
        selected = order[first_per_patient[:count_per_topic]]
        selected = selected[proportions[selected] > 0] if len(words) else selected[:0]
        word_pattern = re.compile(rf"\b({'|'.join(map(re.escape, words))})\b", re.IGNORECASE)
        row_indices = exploration.row_indices[selected].tolist()
        examples.append(
            [
                {
                    "id": str(dataset.ids[row_index]),
                    "proportion": round(proportion, 3),
                    "segments": word_pattern.split(_extract_passage(dataset.texts[row_index], word_pattern)),
                }
                for row_index, proportion in zip(row_indices, proportions[selected].tolist(), strict=True)
            ]
        )
    return examples


def _extract_passage(text: str, word_pattern: re.Pattern[str]) -> str:
    """Return the passage of `text` with the most matches of `word_pattern`."""
    text = " ".join(text.split())
    offsets = np.array([match.start() for match in word_pattern.finditer(text)] or [0])
    passage_ends = offsets + _PASSAGE_CHARACTERS - _LEADING_CHARACTERS
    match_counts = offsets.searchsorted(passage_ends) - np.arange(len(offsets))
    start = max(0, min(offsets[match_counts.argmax()] - _LEADING_CHARACTERS, len(text) - _PASSAGE_CHARACTERS))
    end = start + _PASSAGE_CHARACTERS
    return ("…" if start > 0 else "") + text[start:end] + ("…" if end < len(text) else "")
