"""Select the aliases that can be linked, and decide how exactly a text must match each."""

from itertools import permutations

import polars as pl

from clinical_topics.text.concepts.rule_files import load_rule_file
from clinical_topics.text.concepts.words import QUALIFIERS, Words
from clinical_topics.text.languages import load_stop_words
from clinical_topics.text.preprocessing import iter_blocks

# Annotations of UMLS sources, which notes do not contain: "[D]Fever", "Fever, NOS", "Fever (finding)".
_ANNOTATION_PATTERN = (
    r"^\[[A-Z]\]\s*|,? NOS$|\.$"
    r"| \((?:disorder|finding|procedure|substance|product|organism|body structure|qualifier value)\)$"
)
_ABBREVIATION_PATTERN = r"^(?:\p{Lu}.|\p{Lu}[\d-]+|\PL*\pL\p{Ll}?\p{Lu}\P{Ll}*s?)$"  # Hb, T12, CHF, hCG, PEs
# In a terminology with more abbreviations, a short string in a note often matches one by chance.
_MAX_TRUSTED_ABBREVIATIONS = 500
_MINUS_SIGN_PATTERN = r"[-\u2013\u2212]$"
_ROMAN_NUMERALS = ("i", "ii", "iii", "iv", "v")

_ALIAS = pl.col("alias")
_LOWER = _ALIAS.str.to_lowercase()
_UPPER = _ALIAS.str.to_uppercase()
_LENGTH = _ALIAS.str.len_chars()
_IS_ACRONYM = _ALIAS.str.contains(r"^\S{2,6}$") & _ALIAS.str.contains(_ABBREVIATION_PATTERN)


def compile_aliases(aliases: pl.DataFrame, names: pl.Series) -> pl.DataFrame:
    """Convert (concept, alias) rows, where a concept is an index into `names`, to `Terminology.aliases`.

    The result is sorted by `key`, the stemmed alias, and by preference within a key.
    """
    aliases = _normalize_case(aliases.with_columns(_ALIAS.str.replace_all(_ANNOTATION_PATTERN, "")))
    key = pl.col("key")
    aliases = aliases.with_columns(
        pl.concat(Words.from_texts(block).build_keys("stem") for _, block in iter_blocks(aliases["alias"])),
        name=names.str.to_lowercase().gather(aliases["concept"]),
    ).filter(
        key.str.contains(r"\pL.|.\pL") & ~key.str.contains("[**", literal=True),
        ~_LOWER.is_in(load_stop_words()) | _ALIAS.eq(_UPPER),
    )
    is_short = _IS_ACRONYM | (_LENGTH < 4)
    long_aliases = aliases.filter(~is_short).with_columns(
        abbreviation=False, case_sensitive=False, ambiguous=False
    )
    classified = pl.concat([long_aliases, _classify_short_aliases(aliases.filter(is_short))])
    extended = pl.concat([classified.with_columns(variant=False), _list_variants(classified)])
    return extended.sort(key, _LOWER.ne(pl.col("name")), "concept", _ALIAS).drop("name")


def _list_variants(aliases: pl.DataFrame) -> pl.DataFrame:
    """Return `aliases` under new keys: "type ii" for "type 2", the reverse, and "covid19" for "COVID-19"."""
    key = pl.col("key")
    graded_pattern = rf"\b({'|'.join(QUALIFIERS)})"
    graded = aliases.filter(key.str.contains(rf"{graded_pattern} [1-5iv]"))
    variants = [
        graded.with_columns(key.str.replace_all(rf"{graded_pattern} {old}([abc]?)\b", f"$1 {new}$2"))
        for number, numeral in enumerate(_ROMAN_NUMERALS, 1)
        for old, new in permutations((str(number), numeral))
    ]
    hyphenated = aliases.filter(_ALIAS.str.contains(r"\pL\pL-\d"))
    variants.append(hyphenated.with_columns(key.str.replace_all(r"(\pL\pL) (\d)", "$1$2")))
    candidates = pl.concat(variants).unique()
    known = aliases.select("key").filter(key.is_in(candidates["key"].implode()))
    return candidates.join(known, on="key", how="anti").with_columns(variant=True)


def _normalize_case(aliases: pl.DataFrame) -> pl.DataFrame:
    """Use upper case for acronyms only: ontologies list "pad" for PAD, and UMLS lists "PAIN" for pain."""
    if aliases.select(_ALIAS.eq(_UPPER).filter(_LENGTH > 6).mean() > 0.9).item():
        aliases = aliases.with_columns(alias=pl.when(_LENGTH > 3).then(_LOWER).otherwise(_ALIAS))
    is_short = _LENGTH.is_between(3, 6)
    short_aliases = aliases.filter(is_short)
    initials = _LOWER.str.replace_all(r"(\pL)\pL*\PL*", "$1")
    acronyms = aliases.join(short_aliases, on="concept", how="semi").select("concept", word=initials)
    words = short_aliases.filter(~_IS_ACRONYM).select("concept", word=_LOWER, spelling=_LOWER)
    keys = ["concept", "word"]
    upper_case = words.join(acronyms, on=keys, how="semi").with_columns(pl.col("spelling").str.to_uppercase())
    spellings = pl.concat([upper_case, words]).unique(keys, keep="first")
    short_aliases = short_aliases.with_columns(word=_LOWER).join(spellings, on=keys, how="left")
    respelled = short_aliases.select("concept", alias=pl.coalesce("spelling", "alias")).unique()
    return pl.concat([aliases.filter(~is_short), respelled])


def _classify_short_aliases(aliases: pl.DataFrame) -> pl.DataFrame:
    """Add the flags `abbreviation`, `case_sensitive` and `ambiguous` (the text must confirm the sense)."""
    from simplemma import is_known

    dictionary_words = [word for word in aliases.select(_LOWER.unique()).to_series() if is_known(word, "en")]
    is_english_word = _LOWER.is_in([*dictionary_words, *load_stop_words()])
    is_confusable = is_english_word | (_LENGTH < 3)
    abbreviation = pl.col("abbreviation")
    aliases = aliases.with_columns(abbreviation=_IS_ACRONYM | ~is_english_word | (_LENGTH < 3))
    if aliases.select(_LOWER.filter(abbreviation).n_unique()).item() <= _MAX_TRUSTED_ABBREVIATIONS:
        return aliases.with_columns(case_sensitive=_IS_ACRONYM & is_confusable, ambiguous=False)

    default_senses = load_rule_file("default_senses.toml")
    sense_pattern = _UPPER.replace_strict(default_senses, default=None, return_dtype=pl.String)
    has_many_senses = pl.col("concept").n_unique().over(_ALIAS) > 1
    matches_by_chance = pl.col("case_sensitive") | (_LENGTH < 4) | has_many_senses
    is_rare_sense = (~pl.col("name").str.contains(sense_pattern)).fill_null(matches_by_chance)
    aliases = aliases.with_columns(case_sensitive=abbreviation & is_confusable)
    return aliases.with_columns(ambiguous=abbreviation & is_rare_sense & (pl.col("name") != _LOWER))


def drop_mismatched_aliases(candidates: pl.DataFrame) -> pl.DataFrame:
    """Drop the aliases that share a key with a `surface` form but end differently, and strip minus signs.

    "HER2-" is not "HER2", and the singular "hypochondria" is not the plural of "hypochondrium".
    """
    surface = pl.col("surface")
    is_signed = _ALIAS.str.contains(_MINUS_SIGN_PATTERN)
    requires_sign = surface.str.contains(_MINUS_SIGN_PATTERN) & is_signed.any().over("form_id")
    is_other_noun = surface.str.contains("(?i)ium$") & _LOWER.str.ends_with("ia")
    matching = candidates.filter(is_signed == requires_sign, ~is_other_noun)
    return matching.with_columns(pl.col("surface", "alias").str.replace(_MINUS_SIGN_PATTERN, ""))


def rank_senses(candidates: pl.DataFrame) -> pl.DataFrame:
    """Rank the aliases that share a key with each `surface` form, and drop those that it cannot mean.

    The alias with the most similar spelling is kept. An abbreviation keeps all its senses.
    """
    surface, abbreviation, form_id = map(pl.col, ("surface", "abbreviation", "form_id"))
    is_exact = abbreviation & (surface.str.strip_suffix("s") == _ALIAS.str.strip_suffix("s"))
    has_same_letters = _extract_letters(surface) == _extract_letters(_ALIAS)
    is_upper_case = surface.str.contains(r"^\p{Lu}{2,4}s?$")  # AIDS is not the plural of aid.
    ranked = candidates.filter(
        is_exact | ~pl.col("case_sensitive") & (has_same_letters | ~abbreviation & ~is_upper_case)
    ).sort(form_id, "ambiguous", ~is_exact, ~has_same_letters, maintain_order=True)
    is_best = form_id.ne_missing(form_id.shift())
    is_alternative = abbreviation & pl.when(is_best).then(abbreviation).forward_fill()
    return ranked.filter(is_best | is_alternative).select("form_id", "concept", "abbreviation", "ambiguous")


def _extract_letters(text: pl.Expr) -> pl.Expr:
    return text.str.to_lowercase().str.replace_all(r"[\s\p{P}]", "")
