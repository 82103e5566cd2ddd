"""Read an ontology in the OBO format."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from clinical_topics.data.sources.files import open_text

_TAG = re.compile(r"(?m)^(id|name|is_obsolete): *((?:\\.|[^\\\n])*?)(?: +\{.*\})?(?: +!.*)?$")
_UMLS_XREF = re.compile(r"(?mi)^xref: *UMLS(?:_CUI)?:(C\d{7})\b")
_EXACT_SYNONYM = re.compile(r'(?m)^synonym: *"((?:\\.|[^"\\\n])*)" +EXACT')


@dataclass(frozen=True)
class _Term:
    term_id: str
    name: str
    synonyms: list[str]
    cuis: list[str]


def read_obo(path: Path, merge_shared_cuis: bool = False) -> Iterator[tuple[str, str, str, None]]:
    """Yield (concept id, name, alias, no semantic types) for current terms and their exact synonyms.

    `merge_shared_cuis` puts every term under its lowest CUI, as format 1 models were fitted.
    """
    terms = list(_parse_terms(path))
    if merge_shared_cuis:
        concept_ids = [min(term.cuis, default=term.term_id) for term in terms]
    else:
        concept_ids = _assign_concept_ids(terms)
    for term, concept_id in zip(terms, concept_ids, strict=True):
        yield from ((concept_id, term.name, alias, None) for alias in (term.name, *term.synonyms))


def _assign_concept_ids(terms: list[_Term]) -> list[str]:
    """Give each term its lowest CUI that no differently named term needs, or else its own id."""
    shared_cuis = _find_shared_ids((cui, term) for term in terms for cui in term.cuis)
    preferred_ids = [min(set(term.cuis) - shared_cuis or term.cuis, default=term.term_id) for term in terms]
    conflicts = _find_shared_ids(zip(preferred_ids, terms, strict=True))
    return [
        term.term_id if preferred_id in conflicts else preferred_id
        for term, preferred_id in zip(terms, preferred_ids, strict=True)
    ]


def _find_shared_ids(pairs: Iterable[tuple[str, _Term]]) -> set[str]:
    """Return the ids paired with several names. Concatenated ontologies repeat a term under one name."""
    names = defaultdict(set)
    for concept_id, term in pairs:
        names[concept_id].add(term.name.casefold())
    return {concept_id for concept_id, distinct_names in names.items() if len(distinct_names) > 1}


def _parse_terms(path: Path) -> Iterator[_Term]:
    with open_text(path) as file:
        stanzas = re.split(r"(?m)^\[", "\n".join(line.strip() for line in file))
    for stanza in stanzas:
        tags = dict(_TAG.findall(stanza))
        if stanza.startswith("Term]") and {"id", "name"} <= tags.keys() and tags.get("is_obsolete") != "true":
            synonyms = list(map(_unescape_text, _EXACT_SYNONYM.findall(stanza)))
            yield _Term(tags["id"], _unescape_text(tags["name"]), synonyms, _UMLS_XREF.findall(stanza))


def _unescape_text(text: str) -> str:
    return re.sub(r"\\[ntW]|\\(.)", lambda escape: escape[1] or " ", text)
