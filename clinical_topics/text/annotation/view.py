"""`AnnotatedTokens`: tokens with their assertions, sentences and sections, as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from clinical_topics.text.ranges import compute_offsets, expand_ranges

ASSERTIONS = ("present", "absent", "possible", "family")
WORD, NUMBER, SYMBOL, PLACEHOLDER, SPAN = range(5)  # The kinds of form.
PLACEHOLDER_FORM = "___"
NO_SECTION = "none"

# The bits of `AnnotatedTokens.flags`.
ASSERTION_MASK = 3
IS_ATTACHED = 4  # No white space precedes the token.
IS_CUE = 8  # Part of a phrase that gives other tokens an assertion.
IS_HEADING = 16  # Part of a known section heading, or of a template's body-system label.
IS_CAPITALIZED = 32
IS_UPPER_CASE = 64
IS_LINE_START = 128


@dataclass(frozen=True, repr=False)  # The default repr would reveal the texts.
class AnnotatedTokens:
    """The tokens of documents. `tokens[rows]` selects documents, and shares `forms` and `sections`.

    Attributes
    ----------
    forms, form_kinds
        The distinct lower-case forms, and the kind of each: WORD, NUMBER, SYMBOL, PLACEHOLDER or SPAN.
    ids, flags
        Per token, an index into `forms`, and its assertion and IS_* bits.
    sentence_offsets
        Sentence s has the tokens `sentence_offsets[s]:sentence_offsets[s + 1]`, at least one.
    sentence_spans, sentence_sections
        Per sentence, its start and end character in its document, and an index into `sections`.
    document_offsets
        Document d has the sentences `document_offsets[d]:document_offsets[d + 1]`.
    token_spans
        Per token, its start and end character in its document. None unless `with_spans` was passed.
    """

    forms: Sequence[str]
    form_kinds: NDArray[np.uint8]
    ids: NDArray[np.int32]
    flags: NDArray[np.uint8]
    sentence_offsets: NDArray[np.int64]
    sentence_spans: NDArray[np.int32]
    sentence_sections: NDArray[np.int32]
    sections: Sequence[str]
    document_offsets: NDArray[np.int64]
    token_spans: NDArray[np.int32] | None = None

    @property
    def token_offsets(self) -> NDArray[np.int64]:
        """Document d has the tokens `token_offsets[d]:token_offsets[d + 1]`."""
        return self.sentence_offsets[self.document_offsets]

    @property
    def assertions(self) -> NDArray[np.uint8]:
        """Each token's index into `ASSERTIONS`."""
        return self.flags & np.uint8(ASSERTION_MASK)

    def __len__(self) -> int:
        return len(self.document_offsets) - 1

    def __getitem__(self, rows: NDArray[np.intp]) -> "AnnotatedTokens":
        tokens, _ = expand_ranges(self.token_offsets, rows)
        sentences, document_offsets = expand_ranges(self.document_offsets, rows)
        return replace(
            self,
            ids=self.ids[tokens],
            flags=self.flags[tokens],
            sentence_offsets=compute_offsets(np.diff(self.sentence_offsets)[sentences]),
            sentence_spans=self.sentence_spans[sentences],
            sentence_sections=self.sentence_sections[sentences],
            document_offsets=document_offsets,
            token_spans=None if self.token_spans is None else self.token_spans[tokens],
        )
