"""Counts of texts that extend each other equal those of reading each text."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest

import clinical_topics as ct
from clinical_topics.data import read_batches
from clinical_topics.data.windows import Windows
from clinical_topics.text.cumulative_corpus import CumulativeCorpus

FRAGMENTS = [
    *["No", "no cough", "Denies:", "Fever?", "ruled out", "Family history:", "MEDICATIONS", "angina", "Dr."],
    *["1.", "- rash", "(-)", "(", ")", "type", "II", "lactate", "4.5", "mg", "pain.", "of.", ",", ":", ";"],
    *["[**", "Name**]", "\n", "\n\n", "was negative", "Chest pain.", "or", "Lungs: clear", "mm/dd/yyyy"],
]


def assert_counts_equal_those_of_each_text(notes, notes_per_stay):
    indices = np.arange(len(notes))
    table = pl.DataFrame(
        {"stay": indices // notes_per_stay, "hour": indices % notes_per_stay + 1, "text": notes}
    )
    options = {"unit": "stay", "time": "hour", "time_format": "hours", "cutoff": str(notes_per_stay + 1)}
    model = ct.TFIDF().fit(notes)
    for batch in Windows(1, cumulative=True).split_batches(read_batches(table, **options)):
        counts = model.count_words(CumulativeCorpus(batch.texts, notes=batch.notes))
        expected = model.count_words(ct.Corpus(batch.texts, notes=batch.notes))
        assert counts.has_canonical_format and counts.dtype == expected.dtype
        assert expected.nnz and (counts != expected).nnz == 0


def test_cumulative_counts_of_random_fragments_equal_those_of_each_text():
    rng = np.random.default_rng(0)
    notes = [" ".join(rng.choice(FRAGMENTS, rng.integers(7))) for _ in range(12_000)]
    assert_counts_equal_those_of_each_text(notes, 4)


@pytest.mark.parametrize("name", ["mtsamples", "tcga_reports"])
def test_cumulative_counts_of_reports_cut_anywhere_equal_those_of_each_text(shared_data, name):
    rng = np.random.default_rng(0)
    notes = []
    for text in pl.read_parquet(shared_data / name / f"{name}.parquet")["text"][:200]:
        cuts = np.sort(rng.integers(len(text), size=4)).tolist()
        notes += [text[start:stop] for start, stop in pairwise([0, *cuts, len(text)])]
    assert_counts_equal_those_of_each_text(notes, 5)


def test_cumulative_corpus_reads_each_note_once(monkeypatch):
    model = ct.TFIDF().fit(["Cough. Fever. Rash."] * 3)
    table = pl.DataFrame({"stay": [1, 1, 2], "hour": [1, 3, 2], "text": ["Cough.", "Fever.", "Rash."]})
    batches = read_batches(table, unit="stay", time="hour", time_format="hours", cutoff="4")
    [batch] = Windows(1, cumulative=True).split_batches(batches)
    read_texts = []
    build_term_view = ct.Tokenizer.build_term_view
    monkeypatch.setattr(
        ct.Tokenizer,
        "build_term_view",
        lambda self, texts: read_texts.extend(texts) or build_term_view(self, texts),
    )
    corpus = CumulativeCorpus(batch.texts, notes=batch.notes)
    assert model.count_words(corpus).sum(axis=1).tolist() == [1, 1, 2, 2, 0, 1, 1, 1]
    assert model.transform(corpus[[2, 4]]).sign().sum(axis=1).tolist() == [2, 0]
    assert [text.split() for text in read_texts] == [["Cough.", "Fever."], ["Rash."]]
