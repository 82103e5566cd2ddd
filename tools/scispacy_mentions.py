"""Link documents with scispaCy, and write a mentions file for `--mentions`. See docs/concepts.md.

Run it in a separate Python 3.12 environment with scispacy installed. It does not import clinical_topics.
A spaCy model finds the mentions, and each is linked to the alias with the most similar character trigrams.
"""

import argparse
import json
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import nmslib
import numpy as np
import spacy
from scispacy.abbreviation import AbbreviationDetector
from scispacy.candidate_generation import DEFAULT_PATHS, CandidateGenerator
from scispacy.linking import EntityLinker
from scispacy.linking_utils import KnowledgeBase
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.pipeline import make_pipeline
from spacy.tokens import Doc

DEIDENTIFICATION_MARK = re.compile(r"\[\*\*[^\[\]]*\*\*\]")


class ExactCosineIndex:
    """An exact index of unit `vectors`, with the query method that `CandidateGenerator` calls on nmslib's."""

    def __init__(self, vectors: Any) -> None:
        self._index = nmslib.init(
            method="simple_invindx", space="negdotprod_sparse_fast", data_type=nmslib.DataType.SPARSE_VECTOR
        )
        self._index.addDataPointBatch(vectors)
        self._index.createIndex()

    def knnQueryBatch(self, vectors: Any, k: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each vector's neighbors and cosine distances. The wrapped index returns negative cosines."""
        return [(indices, 1 + scores) for indices, scores in self._index.knnQueryBatch(vectors, k=k)]


def create_exact_generator(knowledge_base: KnowledgeBase) -> CandidateGenerator:
    """Create an exact character-trigram search of a local `knowledge_base`.

    scispaCy's index builder fails on SciPy 1.11 and later, so `EntityLinker.from_kb` cannot be used.
    """
    aliases = sorted(knowledge_base.alias_to_cuis)
    # With hashing, trigrams that occur in no alias still lower a mention's similarity.
    trigrams = HashingVectorizer(
        analyzer="char_wb", ngram_range=(3, 3), alternate_sign=False, norm=None, dtype=np.float32
    )
    vectorizer = make_pipeline(trigrams, TfidfTransformer())
    index = ExactCosineIndex(vectorizer.fit_transform(aliases))
    return CandidateGenerator(index, vectorizer, aliases, knowledge_base)


def create_linker(knowledge_base: str, threshold: float) -> EntityLinker:
    if knowledge_base in DEFAULT_PATHS:
        return EntityLinker(linker_name=knowledge_base, threshold=threshold)
    generator = create_exact_generator(KnowledgeBase(Path(knowledge_base)))
    return EntityLinker(candidate_generator=generator, threshold=threshold, filter_for_definitions=False)


def extract_mentions(document: Doc, text: str, linker: EntityLinker) -> Iterator[dict[str, Any]]:
    """Yield each entity's best concept, except for stop words such as "as" that are not in capitals."""
    for entity in document.ents:
        is_stop_word = len(entity) == 1 and entity[0].is_stop and not entity.text.isupper()
        if is_stop_word or not entity._.kb_ents:
            continue
        cui, _ = min(entity._.kb_ents, key=lambda candidate: (-candidate[1], candidate[0]))
        concept = linker.kb.cui_to_entity[cui]
        yield {
            "start": entity.start_char,
            "end": entity.end_char,
            "cui": cui,
            "name": concept.canonical_name,
            "semantic_type": "|".join(concept.types),
            "text": text[entity.start_char : entity.end_char],
        }


def link_documents(input_path: Path, model: str, linker: EntityLinker) -> Iterator[dict[str, Any]]:
    """Yield a row for each mention, and a row with only the id for a document without any."""
    nlp = spacy.load(model)
    detect_abbreviations = AbbreviationDetector(nlp)
    with input_path.open(encoding="utf-8") as lines:
        for record in map(json.loads, lines):
            masked_text = DEIDENTIFICATION_MARK.sub(lambda mark: " " * len(mark[0]), record["text"])
            document = linker(detect_abbreviations(nlp(masked_text)))
            mentions = list(extract_mentions(document, record["text"], linker))
            for mention in mentions or [dict.fromkeys(["start", "end", "cui"])]:
                yield {"doc_id": record["doc_id"], **mention}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", type=Path, help="a JSONL file of doc_id and text")
    parser.add_argument("output", type=Path, help="the JSONL file of mentions to create")
    parser.add_argument("--model", default="en_core_sci_sm", help="a spaCy model's name or directory")
    parser.add_argument(
        "--knowledge-base", default="umls", help=f"{', '.join(DEFAULT_PATHS)}, or a scispaCy JSONL file"
    )
    parser.add_argument("--threshold", type=float, default=0.9, help="the minimum cosine similarity")
    arguments = parser.parse_args()
    if arguments.output.exists():
        parser.error(f"{arguments.output} exists. Delete it, or choose another output.")

    warnings.filterwarnings("ignore", r"\[W036\]")  # Raised for each text that defines no abbreviation.
    linker = create_linker(arguments.knowledge_base, arguments.threshold)
    with TemporaryDirectory(dir=arguments.output.parent) as directory:
        staged_path = Path(directory, "mentions.jsonl")
        staged_path.touch(mode=0o600)
        with staged_path.open("w", encoding="utf-8") as output:
            for row in link_documents(arguments.input, arguments.model, linker):
                output.write(json.dumps(row) + "\n")
        staged_path.replace(arguments.output)


if __name__ == "__main__":
    main()
