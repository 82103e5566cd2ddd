"""The dictionary linker, which matches the longest alias at word boundaries."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from clinical_topics.text.annotation.masks import PARAGRAPH, find_following, get_next, get_previous
from clinical_topics.text.concepts.abbreviations import apply_definitions
from clinical_topics.text.concepts.assertion import (
    RULES_VERSION,
    check_rules_apply,
    classify_assertions,
    validate_rules,
)
from clinical_topics.text.concepts.spans import extract_spans, resolve_overlaps
from clinical_topics.text.concepts.terminology import Terminology
from clinical_topics.text.concepts.words import Words, factorize_values
from clinical_topics.text.languages import load_stop_words
from clinical_topics.text.preprocessing import iter_blocks


@dataclass(frozen=True)
class Linker:
    """Find a terminology's concepts in texts, and classify each as present, absent, possible or family.

    Parameters
    ----------
    terminology : Terminology
        The concepts and aliases to find.
    language : {"en", "es", "de", "fr", "none"}, default="en"
        The language of the assertion cues. With "none", every mention is present.
    rules_version : {1, 2}, default=2
        1 selects the English matching and assertion rules of the models saved in format 1.

    Notes
    -----
    The longest alias wins, on whole words within a paragraph. De-identification marks are never linked, and
    stop words, single letters and numbers are not aliases.

    - Case, accents, hyphens, possessives, line wraps, plurals, British spellings and Roman numerals do not
      prevent a match. Verb forms do: `cough` does not link "coughing".
    - Other punctuation separates words: `chest pain` does not link "chest, pain", though `diabetes type 2`
      links "diabetes, type 2". A final sign counts, so `HER2-` does not link "HER2".
    - An abbreviation that has two letters or spells a word needs its capitals. One that spells a stop word is
      skipped next to other upper-case words, as in "TAKE AS DIRECTED" but also "SEVERE AS".
    - An abbreviation takes the sense that its text defines or spells out. After "physical exam (PE)", "PE" is
      not linked.
    - Otherwise, an alias of several concepts links to the one with that preferred name, or the lowest id.
    - In a terminology with over 500 abbreviations, one that is under four letters, spells a word or has
      several senses links only in the sense of default_senses.toml, unless the text spells it out.

    Plurals and abbreviations follow English rules in every language. A script without spaces must be
    segmented into words first.

    An assertion cue applies to the end of its sentence or brackets, or to a word such as "but". One before a
    list applies to each item. A family history ends at the next heading or blank line, or when the text
    returns to the patient. The cues are in text/languages/.

    Examples
    --------
    >>> import polars as pl
    >>> from clinical_topics.text.concepts import Linker, Terminology
    >>> pl.DataFrame({"concept": "C1", "alias": ["heart failure", "CHF"]}).write_csv("example_terms.csv")
    >>> linker = Linker(Terminology.open("example_terms.csv"))
    >>> linker.link(pl.Series(["No CHF."])).select("start", "end", "name", "assertion").rows()
    [(3, 6, 'heart failure', 'absent')]
    """

    terminology: Terminology
    language: str = "en"
    rules_version: int = RULES_VERSION

    def __post_init__(self) -> None:
        validate_rules(self.language, self.rules_version)

    def link(self, texts: pl.Series) -> pl.DataFrame:
        """Find the mentions in `texts`. A text's mentions do not depend on the other texts.

        Parameters
        ----------
        texts : polars.Series
            The texts. Each call has a fixed cost, so pass many at once.

        Returns
        -------
        polars.DataFrame
            One row per mention, in order, with the columns `row`, `start`, `end`, `cui`, `name`,
            `semantic_type` and `assertion`. A mention is `texts[row][start:end]`, and none overlap.

        Examples
        --------
        >>> import polars as pl
        >>> from clinical_topics.text.concepts import Linker, Terminology
        >>> pl.DataFrame({"concept": ["C1"], "alias": ["stroke"]}).write_csv("example_terms.csv")
        >>> texts = pl.Series(["Prior stroke.", "Mother had a stroke."])
        >>> Linker(Terminology.open("example_terms.csv")).link(texts)["assertion"].to_list()
        ['present', 'family']
        """
        texts = texts.cast(pl.String).fill_null("")
        check_rules_apply(texts, self.language, self.rules_version)
        blocks = iter_blocks(texts)
        return pl.concat(self._link_block(Words.from_texts(block), first_row) for first_row, block in blocks)

    def _link_block(self, words: Words, first_row: int) -> pl.DataFrame:
        mentions = self._find_mentions(words)
        first, last = mentions.select("first", "last").to_numpy().T
        spans = pl.select(row=first_row + words.row[first], start=words.start[first], end=words.end[last])
        concepts = self.terminology.concepts[mentions["concept"]]
        assertions = classify_assertions(words, first, last, self.language, self.rules_version)
        return spans.with_columns(*concepts, assertions)

    def _find_mentions(self, words: Words) -> pl.DataFrame:
        """Return sorted mentions: `first` and `last` token, and `concept`, a row of the concept table."""
        matches = _drop_false_matches(words, self.terminology.matcher.find_matches(words))
        end = words.end
        if self.rules_version > 1:
            matches = _drop_final_articles(words, matches)
            end = end + words.precedes_minus_sign
        phrase, first, last = matches.to_numpy().T
        spans = extract_spans(words.texts, words.row[first], words.start[first], end[last])
        surface_forms, form_id = factorize_values(spans)
        phrase_by_form = np.empty(len(surface_forms), np.int64)
        phrase_by_form[form_id] = phrase
        senses = self.terminology.find_senses(surface_forms, phrase_by_form, self.rules_version)
        occurrences = pl.select(row=words.row[first], first=first, last=last, form_id=form_id)
        candidates = occurrences.join(senses, on="form_id", maintain_order="left_right")

        # An abbreviation takes a sense that its text spells out elsewhere. An ambiguous one requires that.
        long_forms = candidates.filter(~pl.col("abbreviation"))
        abbreviations = candidates.filter("abbreviation")
        confirmed = abbreviations.join(long_forms, on=["row", "concept"], how="semi", maintain_order="left")
        ranked = pl.concat([long_forms, confirmed, abbreviations.filter(~pl.col("ambiguous"))])
        mentions = resolve_overlaps(ranked.select("first", "last", "concept"), len(words))
        return apply_definitions(words, mentions, self.terminology.concepts["name"], self.rules_version)


def _drop_final_articles(words: Words, matches: pl.DataFrame) -> pl.DataFrame:
    """Drop "hepatitis A" in "had hepatitis a year ago"."""
    is_article = words.match_pattern("^a$") & ~words.is_phrase_end & ~get_next(words.is_in(load_stop_words()))
    return matches.filter(~is_article[matches["last"]])


def _drop_false_matches(words: Words, matches: pl.DataFrame) -> pl.DataFrame:
    """Drop "AS" in "TAKE AS DIRECTED", and "Hypertension, Renal" in "hypertension, renal failure"."""
    first, last = matches.select("first", "last").to_numpy().T
    is_upper_case = words.match_pattern("^[A-Z]{2,}$")
    continues_paragraph = words.gap < PARAGRAPH
    follows_upper_case = get_previous(is_upper_case) & continues_paragraph
    precedes_upper_case = get_next(is_upper_case & continues_paragraph)
    is_stop_word = words.is_in(load_stop_words()) & (follows_upper_case | precedes_upper_case)
    is_complete_phrase = (find_following(words.is_in(","), first) > last) | words.is_phrase_end[last]
    return matches.filter(np.where(first == last, ~is_stop_word[first], is_complete_phrase))
