"""A predictor's training record: hashes by which external validation detects its notes and patients."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from clinical_topics.storage.migrations import FORMAT_1_TEXT_HASHES, normalize_format_1_text
from clinical_topics.storage.training_record import TrainingRecord
from clinical_topics.text import Corpus
from clinical_topics.text.hashing import BLANK_HASH, hash_bytes

TEXT_HASHES = "text_hashes"
PATIENT_HASHES = "patient_hashes"  # Empty if the training data had no patient ids.


def build_training_record(corpora: Iterable[Corpus]) -> TrainingRecord:
    text_hashes = patient_hashes = np.empty(0, np.uint64)
    for corpus in corpora:
        text_hashes = np.union1d(text_hashes, corpus.text_hashes)
        if corpus.id_hashes is not None:
            patient_hashes = np.union1d(patient_hashes, corpus.id_hashes)
    return {TEXT_HASHES: text_hashes, PATIENT_HASHES: patient_hashes}


def find_training_texts(record: TrainingRecord, corpus: Corpus) -> NDArray[np.bool_]:
    """Mark the texts that are in `record`, ignoring case and white space. Blank texts are never marked."""
    if FORMAT_1_TEXT_HASHES in record:
        hashes = hash_bytes(map(normalize_format_1_text, corpus.texts))
        is_recorded = np.isin(hashes, record[FORMAT_1_TEXT_HASHES])
    else:
        is_recorded = np.isin(corpus.text_hashes, record.get(TEXT_HASHES, ()))
    return is_recorded & (corpus.text_hashes != BLANK_HASH)
