"""The sentences and sections of texts, as a table."""

from typing import TYPE_CHECKING

import numpy as np

from clinical_topics.text.annotation import annotate_texts
from clinical_topics.text.corpus import Texts, as_corpus

if TYPE_CHECKING:
    import polars as pl


def split_sentences(texts: Texts, language: str = "en") -> "pl.DataFrame":
    """Split texts into sentences, and name the section of each.

    Parameters
    ----------
    texts : iterable of str, or Corpus
        A list, or a pandas or Polars column. A missing value has no sentences.
    language : {"en", "es", "de", "fr", "none"}, default="en"
        The language of the abbreviations and headings.

    Returns
    -------
    polars.DataFrame
        One row per sentence, in order, with the columns `row`, `start`, `end`, `section` and `text`, which
        is `texts[row][start:end]`. Text before the first heading is in the section "none".

    Notes
    -----
    A line break ends a sentence unless the line was wrapped, so each bullet and each field is a sentence. A
    period ends one except in "Dr.", "q.d.", "3.5" and the like, and in exports that add one to every line.

    A known heading starts the section that its language's file in text/languages/ names: "PMH" starts
    "past_medical_history". Another heading starts a section named after its words, such as "travel_screen",
    except within a section that has subheadings, such as an examination.

    Examples
    --------
    >>> from clinical_topics import split_sentences
    >>> split_sentences(["Seen by Dr. Lee. Meds: aspirin"]).select("start", "section", "text").rows()
    [(0, 'none', 'Seen by Dr. Lee.'), (17, 'medications', 'Meds:'), (23, 'medications', 'aspirin')]
    """
    import polars as pl

    series = as_corpus(texts).texts
    tokens = annotate_texts(series, language)
    rows = np.repeat(np.arange(len(tokens)), np.diff(tokens.document_offsets))
    starts, ends = tokens.sentence_spans.astype(np.int64).T
    strings = series.to_list()
    spans = zip(rows.tolist(), starts.tolist(), ends.tolist(), strict=True)
    return pl.DataFrame({"row": rows, "start": starts, "end": ends}).with_columns(
        section=pl.Series(tokens.sections, dtype=pl.String).gather(tokens.sentence_sections),
        text=pl.Series([strings[row][start:end] for row, start, end in spans], dtype=pl.String),
    )
