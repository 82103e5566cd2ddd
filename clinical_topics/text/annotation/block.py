"""`TokenBlock`: scanned tokens with the per-token properties that sentence and assertion rules test."""

import numpy as np

from clinical_topics.text.annotation.masks import NO_SPACE, PARAGRAPH, Mask, get_next, get_previous
from clinical_topics.text.annotation.rules import LanguageRules, TokenClass
from clinical_topics.text.annotation.scanner import ScannedTokens
from clinical_topics.text.annotation.view import IS_CAPITALIZED, IS_UPPER_CASE, NUMBER, SYMBOL, WORD


class TokenBlock:
    """The tokens of a block of texts, classified by one language's `rules`."""

    def __init__(self, tokens: ScannedTokens, rules: LanguageRules) -> None:
        self.tokens = tokens
        self.rules = rules
        self.key_ids = rules.find_key_ids(tokens.forms).take(tokens.ids)
        self._classes = rules.key_classes.take(self.key_ids)
        self._masks: dict[TokenClass, Mask] = {}
        kinds = tokens.form_kinds.take(tokens.ids)
        self.is_word = kinds == WORD
        self.is_number = kinds == NUMBER
        self.is_symbol = kinds == SYMBOL
        self.is_attached = tokens.gap == NO_SPACE
        self.is_paragraph_start = tokens.gap == PARAGRAPH
        self._continues_paragraph = ~self.is_paragraph_start
        self.is_capitalized = tokens.case_flags != 0
        self.is_title_case = tokens.case_flags == IS_CAPITALIZED
        self.is_upper_case = tokens.case_flags == IS_CAPITALIZED | IS_UPPER_CASE
        self.is_lower_case = self.is_word & ~self.is_capitalized
        self.lengths = tokens.end - tokens.start
        self.is_letter = self.is_word & (self.lengths == 1)
        is_inner_hyphen = self.has_class(TokenClass.HYPHEN) & self.get_next(self.is_attached & self.is_word)
        follows_word = self.is_attached & get_previous(self.is_word)
        self.is_joiner = follows_word & (is_inner_hyphen | self.has_class(TokenClass.SLASH))

    def __len__(self) -> int:
        return len(self.tokens)

    def has_class(self, classes: TokenClass) -> Mask:
        """Return whether each token is in any of `classes`."""
        if classes not in self._masks:
            self._masks[classes] = self._classes & np.uint32(classes) != 0
        return self._masks[classes]

    def get_previous(self, mask: Mask) -> Mask:
        """Return `mask` at the previous token of the same paragraph, so that texts stay independent."""
        result = self._continues_paragraph.copy()
        result[1:] &= mask[:-1]
        return result

    def get_next(self, mask: Mask) -> Mask:
        """Return `mask` at the next token of the same paragraph."""
        return get_next(mask & self._continues_paragraph)
