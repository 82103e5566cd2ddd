"""The settings for reading text, and the views that they give: plain words and clinical terms."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from string import ascii_lowercase
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from clinical_topics.errors import InputError
from clinical_topics.text.annotation import (
    ASSERTIONS,
    annotate_texts,
    check_language,
    normalize_section_name,
)
from clinical_topics.text.languages import validate_language
from clinical_topics.text.plain_words import (
    CONCEPT_PREFIX,
    ESCAPED_SPACE,
    WordSplitter,
    extract_words,
    lemmatize_words,
)
from clinical_topics.text.preprocessing import DEIDENTIFICATION_PATTERN, unmark_note_boundaries
from clinical_topics.text.terms.notation import is_concept, list_components, replace_concepts, split_words
from clinical_topics.text.tokens import Counts, Tokens

if TYPE_CHECKING:
    import polars as pl

    from clinical_topics.text.concepts import Mentions, Terminology
    from clinical_topics.text.terms.view import TermView

STEPS = ("assertions", "qualifiers", "values", "phrases", "deduplication", "boilerplate")


@dataclass(frozen=True)
class Tokenizer:
    """How a model reads text. Pass it to a model as `tokenizer`.

    By default, bag-of-words models count clinical terms, such as "no pneumonia", "type 2", "heart failure"
    and "lactate > 4". Sequence models always read plain words.

    Parameters
    ----------
    lemmatize : bool, default=False
        Whether to reduce each word of 4 letters or more to its dictionary form.
    exclude : sequence of str, default=()
        Words to keep out of learned vocabularies, with every term that contains one. A saved model does not
        record them, so set them again before refitting a loaded model.
    terminology : Terminology or Mentions, optional
        Turns each mention of a concept into one term, `CUI:assertion`, and keeps the other words. The
        built-in linker finds the concepts of a `Terminology`. `Mentions` supplies an external linker's.
    plain_words : bool, default=False
        Whether to count only lower-case words, without assertions, numbers or phrases.
    language : {"en", "es", "de", "fr", "none"}, default="en"
        The language of the stop words, cues and headings. "none" applies none of them. Unless `plain_words`
        is set, texts are refused if their script or function words show another language.
    sections : sequence of str, default=()
        If given, only these sections are read. "none" is the text before the first heading. This applies to
        sequence models and encoders too, but not to precomputed vectors.
    drop_sections : sequence of str, default=()
        Sections that are not read.
    disable : sequence of str, default=()
        Steps to turn off: "assertions", "qualifiers", "values", "phrases", "deduplication", "boilerplate".
    linker_version : {1, 2}, default=2
        The version of the linker's rules. A model in format 1 loads with 1.

    Notes
    -----
    Text is lower-cased and Unicode-normalised. A word starts with a letter and may contain digits, and "3rd"
    is read as "third". Stop words, single letters, headings and cues are not terms. A body-system label is a
    heading only in a review of systems, in an examination or before a cue.

    Each model learns these from its training patients:

    - Phrases: two or three words that 11 patients use, with a normalised pointwise mutual information of at
      least 0.5. A word that occurs only within a phrase is not a term. Above 4 million words, phrases and
      qualifiers are learned from a sample of the patients.
    - Qualifiers: a letter, a sign or an integer up to 30 that follows a word. An integer is a value instead
      if its name takes many values. After a linked concept, only the terminology's qualifiers are kept.
    - Bins: for each name, unit or noun, the 10th, 25th, 50th, 75th and 90th percentiles, rounded to two
      digits. Any two have 11 patients between them, or in a smaller corpus a tenth, and at least 3. Terms
      point away from the median, so an extreme value counts in several.
    - Boilerplate: a sentence with no value or qualifier that 11 patients share, and 80% of all. 2% suffices
      if it has 10 words, one of them administrative. The model saves its hash, not its text.

    Dates, times, phone numbers, numbers of five or more digits and numbers after words such as "MRN" give no
    value. A number from 1900 to 2100 without a unit is a year, and "3/12" directly after a word is a ratio.

    A word in a listed `vocabulary` counts only where it is affirmed. A negated term has a hundredth of its
    weight when a topic model infers proportions, and its full weight in perplexity.

    Examples
    --------
    >>> from clinical_topics import TFIDF, Tokenizer
    >>> tokenizer = Tokenizer(lemmatize=True, exclude=["hopewell"])
    >>> TFIDF(tokenizer=tokenizer).fit(["Seen at Hopewell. No effusions."] * 3).words_
    ['no effusion', 'see']
    """

    lemmatize: bool = False
    exclude: tuple[str, ...] = field(default=(), compare=False)  # Not part of a cached view's key.
    terminology: "Terminology | Mentions | None" = None
    plain_words: bool = field(default=False, kw_only=True)
    language: str = field(default="en", kw_only=True)
    sections: tuple[str, ...] = field(default=(), kw_only=True)
    drop_sections: tuple[str, ...] = field(default=(), kw_only=True)
    disable: tuple[str, ...] = field(default=(), kw_only=True)
    linker_version: int = field(default=2, kw_only=True)

    def __post_init__(self) -> None:
        validate_language(self.language)
        if self.lemmatize and self.language == "none":
            raise InputError('lemmatize needs a language, but language is "none".')
        for name in "exclude", "sections", "drop_sections", "disable":
            if isinstance(getattr(self, name), str):
                raise InputError(f"{name} must be a list of words, not one string.")
            object.__setattr__(self, name, tuple(getattr(self, name)))
        if unknown_steps := set(self.disable) - set(STEPS):
            raise InputError(f"disable lists {min(unknown_steps)!r}, but the steps are: {', '.join(STEPS)}.")

    def __repr__(self) -> str:
        """List the non-default settings, but not the excluded words, which may be names."""
        values = {
            setting.name: repr(value)
            for setting in fields(self)
            if (value := getattr(self, setting.name)) != setting.default
        }
        values |= {"exclude": f"<{len(self.exclude)} hidden>"} if self.exclude else {}
        return f"Tokenizer({', '.join(f'{name}={value}' for name, value in values.items())})"

    def get_memo_key(self) -> list[Any]:
        """Return every setting for `memoize`, including `exclude`, which equality ignores."""
        return [getattr(self, setting.name) for setting in fields(self)]

    def with_plain_words(self) -> "Tokenizer":
        """Return a copy that reads plain words."""
        return replace(self, plain_words=True, disable=())

    @property
    def requires_texts(self) -> bool:
        """Whether a setting changes the words, so that it cannot apply to given counts."""
        return bool(self.lemmatize or self.terminology is not None or self.sections or self.drop_sections)

    @property
    def mentions(self) -> "Mentions | None":
        """The external mentions that replace the built-in linker, if any."""
        if self.terminology is None:
            return None
        from clinical_topics.text.concepts import Mentions

        return self.terminology if isinstance(self.terminology, Mentions) else None

    @property
    def dictionary(self) -> "Terminology | None":
        """The `Terminology` that is linked, or that filters and names the external mentions, if any."""
        return self.mentions.terminology if self.mentions else cast("Terminology | None", self.terminology)

    def link_concepts(self, texts: "pl.Series") -> "pl.DataFrame":
        """Return the mentions in `texts`, with the columns of `Linker.link`. Requires `terminology`."""
        from clinical_topics.text.concepts import Linker

        if self.mentions:
            return self.mentions.link(texts, self.language, self.linker_version)
        return Linker(cast("Terminology", self.terminology), self.language, self.linker_version).link(texts)

    def get_excluded_terms(self) -> frozenset[str]:
        """Return the plain words and concepts that `exclude` stands for."""
        if not self.exclude:
            return frozenset()
        cache = {} if self.dictionary is None else self.dictionary.terms_cache
        key = self.lemmatize, self.language, self.exclude, self.mentions and self.mentions.hash
        if key not in cache:
            cache[key] = self._find_excluded_terms()
        return cache[key]

    def mark_excluded_terms(self, terms: Sequence[str]) -> list[bool]:
        """Return whether each of `terms` is or contains a word or concept of `exclude`."""
        excluded_terms = {term.casefold() for term in self.get_excluded_terms()}
        if not excluded_terms:
            return [False] * len(terms)

        def is_excluded(term: str) -> bool:
            words = list_components(term)
            if self.lemmatize:  # The name and the unit of a threshold are not lemmas.
                words += lemmatize_words(words, self.language)
            return not excluded_terms.isdisjoint(map(str.casefold, words))

        return list(map(is_excluded, terms))

    def _find_excluded_terms(self) -> frozenset[str]:
        """Return the words of `exclude`, and the terms of every concept that they mention or name."""
        import polars as pl

        tokenizers = (
            replace(self, terminology=source, sections=(), drop_sections=())
            for source in (self.dictionary, None)
        )
        terms = {
            term for tokenizer in tokenizers for term in tokenizer.tokenize(pl.Series(self.exclude)).terms
        }
        cuis = {term.rpartition(":")[0] for term in terms if is_concept(term)}
        terms.update([word for term in terms if not is_concept(term) for word in split_words(term)])
        # The D of "D'Arcy" does not exclude "vitamin D". An entry of letters only, such as "s/p", keeps them.
        entries = (split_words(entry.lower()) for entry in self.exclude)
        letters = {word for words in entries if max(map(len, words), default=0) == 1 for word in words}
        terms -= set(ascii_lowercase) - letters
        if self.mentions is not None:
            cuis.update(self.mentions.find_cuis(self.exclude))
        if self.terminology is not None:  # A concept is displayed by its name, which may contain the word.
            has_excluded_word = extract_words(pl.col("name")).list.eval(pl.element().is_in(terms)).list.any()
            cuis.update(self.terminology.concepts.filter(has_excluded_word)["cui"])
        return frozenset(terms).union(f"{cui}:{assertion}" for cui in cuis for assertion in ASSERTIONS)

    def format_terms(self, terms: Sequence[str]) -> list[str]:
        """Return `terms` for display: a concept as its name, with its assertion unless that is "present"."""
        if self.terminology is None or not any(map(is_concept, terms)):
            return list(terms)
        concepts = {
            part: part.rpartition(":") for term in terms for part in list_components(term) if is_concept(part)
        }
        names = self.terminology.names(cui for cui, _, _ in concepts.values())
        labels = {
            concept: name if assertion == "present" else f"{name} ({assertion})"
            for (concept, (_, _, assertion)), name in zip(concepts.items(), names, strict=True)
        }
        return [replace_concepts(term, labels) for term in terms]

    def prepare_encoder_texts(self, texts: "pl.Series") -> "pl.Series":
        """Remove de-identification placeholders from `texts`, and replace mentions by preferred names."""
        import polars as pl

        mentions = None if self.terminology is None else self.link_concepts(texts)
        if mentions is not None and mentions["name"].has_nulls():
            raise InputError(
                "An encoder reads each concept's name, and the mentions file lacks some. "
                "Fill in its column 'name', or pass --terminology."
            )
        texts = self._rewrite_texts(texts, mentions, pl.col("name"))
        return unmark_note_boundaries(texts).str.replace_all(DEIDENTIFICATION_PATTERN, " ")

    def build_term_view(self, texts: "pl.Series", *, with_spans: bool = False) -> "TermView":
        """Return the view of `texts` in which clinical terms are found. `with_spans` adds `sources`."""
        from clinical_topics.text.terms.view import build_term_view

        spans = None
        if self.terminology is not None:
            import polars as pl

            assertion = pl.lit(ASSERTIONS[0]) if "assertions" in self.disable else "assertion"
            spans = self.link_concepts(texts).with_columns(form=pl.format("{}:{}", "cui", assertion))
        tokens = annotate_texts(texts, self.language, spans, with_spans=with_spans)
        check_language(tokens, self.language)
        is_selected = self._mark_sections(tokens.sections)[tokens.sentence_sections]
        lemmatize = partial(lemmatize_words, language=self.language) if self.lemmatize else None
        return build_term_view(tokens, is_selected, self.language, self.disable, lemmatize)

    def _mark_sections(self, names: Sequence[str]) -> NDArray[np.bool_]:
        """Mark the section `names` that are read."""
        included, dropped = (
            {normalize_section_name(name, self.language) for name in setting}
            for setting in (self.sections, self.drop_sections)
        )
        return np.array(
            [(name in included or not included) and name not in dropped for name in names], np.bool_
        )

    def _rewrite_texts(
        self, texts: "pl.Series", mentions: "pl.DataFrame | None", replacement: "pl.Expr"
    ) -> "pl.Series":
        """Blank the sentences of the sections that are not read, and replace the other `mentions`."""
        has_filter = bool(self.sections or self.drop_sections)
        if mentions is None and not has_filter:
            return texts
        from clinical_topics.text.concepts import rewrite

        if has_filter:
            texts = self.blank_sections(texts)
        if mentions is None:
            return texts
        if has_filter:
            mentions = mentions.filter(texts.gather(mentions["row"]).str.slice(mentions["start"], 1) != " ")
        return rewrite(texts, mentions, replacement)

    def blank_sections(self, texts: "pl.Series") -> "pl.Series":
        """Replace each character of the sections that are not read by a space, which preserves offsets."""
        import polars as pl

        from clinical_topics.text.concepts import rewrite

        tokens = annotate_texts(texts, self.language)
        rows = np.repeat(np.arange(len(tokens)), np.diff(tokens.document_offsets))
        spans = pl.DataFrame(tokens.sentence_spans, ["start", "end"], orient="row").with_columns(row=rows)
        spans = spans.filter(~self._mark_sections(tokens.sections)[tokens.sentence_sections])
        return rewrite(texts, spans, pl.lit("").str.pad_end(pl.col("end") - pl.col("start")))

    def tokenize(self, texts: "pl.Series") -> Tokens:
        """Return the plain words of `texts` in order, including stop words."""
        return self._make_word_splitter().tokenize(self._mark_concepts(texts))

    def count_terms(self, texts: "pl.Series") -> Counts:
        """Return `tokenize(texts).count_terms()`, with the tokens of only a few blocks in memory at once."""
        return self._make_word_splitter().count_terms(self._mark_concepts(texts))

    def _make_word_splitter(self) -> WordSplitter:
        return WordSplitter(self.terminology is not None, self.language if self.lemmatize else None)

    def _mark_concepts(self, texts: "pl.Series") -> "pl.Series":
        """Return the sections of `texts` that are read, with mentions as `WordSplitter` expects them."""
        import polars as pl

        mentions = None
        if self.terminology is not None:
            mentions = self.link_concepts(texts)
            texts = texts.str.replace_all(CONCEPT_PREFIX, " ")
        cui = pl.col("cui").str.replace_all(" ", ESCAPED_SPACE)
        return self._rewrite_texts(
            texts, mentions, pl.format(f" {CONCEPT_PREFIX}{{}}:{{}} ", cui, "assertion")
        )
