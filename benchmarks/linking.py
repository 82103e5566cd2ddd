"""Measure the concept linker.

python benchmarks/linking.py accuracy|speed    MedMentions, against spaCy's PhraseMatcher (needs spacy)
python benchmarks/linking.py make DIRECTORY    write and compile a synthetic UMLS of 3 million aliases
python benchmarks/linking.py load DIRECTORY    open it from the cache, and link with it
"""

import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from common import DATA_DIRECTORY, measure_wall_time
from printing import print_table

from clinical_topics.data.sources.pubtator import PubTator, read_pubtator
from clinical_topics.text.concepts import Linker, Terminology
from clinical_topics.text.concepts.spans import extract_spans

MENTION_COLUMNS = ["row", "start", "end", "cui"]
MIN_PRECISION = 0.2  # An alias increases F1 if its precision exceeds half of F1, which is about 0.4.
MTSAMPLES_PATH = DATA_DIRECTORY / "mtsamples/mtsamples.parquet"
LinkFunction = Callable[[pl.Series], pl.DataFrame]


def read_medmentions(split: str) -> PubTator:
    directory = DATA_DIRECTORY / "medmentions"
    documents, mentions = read_pubtator(next(directory.glob("corpus_pubtator*.txt.gz")))
    ids = (directory / f"corpus_pubtator_pmids_{split}.txt").read_text().split()
    documents = documents.filter(pl.col("doc_id").is_in(ids))
    rows = documents.with_row_index("row").drop("text")
    return PubTator(documents, mentions.drop("row").join(rows, on="doc_id"))


def add_surface_forms(documents: pl.DataFrame, mentions: pl.DataFrame) -> pl.DataFrame:
    spans = mentions.select("row", "start", "end").to_numpy().T
    return mentions.with_columns(alias=extract_spans(documents["text"], *spans))


def build_dictionary(dev: PubTator) -> pl.DataFrame:
    """Map each annotated string to its most frequent concept, ignoring case."""
    mentions = add_surface_forms(*dev).with_columns(lower=pl.col("alias").str.to_lowercase())
    mentions = mentions.sort(pl.len().over("lower", "cui"), "cui", descending=[True, False])
    return mentions.select("alias", concept=pl.col("cui").first().over("lower")).unique().sort("alias")


def drop_imprecise_aliases(aliases: pl.DataFrame, link: LinkFunction, dev: PubTator) -> pl.DataFrame:
    """Drop the aliases for which `link` has a precision below `MIN_PRECISION` on `dev`."""
    gold = dev.mentions.select(MENTION_COLUMNS).unique().with_columns(is_correct=True)
    predicted = add_surface_forms(dev.documents, link(dev.documents["text"]))
    predicted = predicted.join(gold, on=MENTION_COLUMNS, how="left")
    lower = pl.col("alias").str.to_lowercase()
    precisions = predicted.group_by(lower).agg(precision=pl.col("is_correct").fill_null(False).mean())
    imprecise_aliases = precisions.filter(pl.col("precision") < MIN_PRECISION)["alias"]
    return aliases.filter(~lower.is_in(imprecise_aliases.implode()))


def build_linker(aliases: pl.DataFrame) -> LinkFunction:
    with tempfile.TemporaryDirectory() as directory:
        aliases.write_parquet(path := Path(directory, "aliases.parquet"))
        return Linker(Terminology.open(path)).link


def build_spacy_matcher(aliases: pl.DataFrame) -> LinkFunction:
    """Build a case-insensitive longest-match linker that runs only spaCy's tokenizer and PhraseMatcher."""
    import spacy
    from spacy.matcher import PhraseMatcher
    from spacy.util import filter_spans

    nlp = spacy.blank("en")
    matcher = PhraseMatcher(nlp.vocab, attr="LOWER")
    for alias, concept in aliases.select("alias", "concept").iter_rows():
        matcher.add(concept, [nlp.make_doc(alias)])

    def link_texts(texts: pl.Series) -> pl.DataFrame:
        mentions = [
            (row, span.start_char, span.end_char, span.label_)
            for row, doc in enumerate(nlp.tokenizer.pipe(texts))
            for span in filter_spans(matcher(doc, as_spans=True))
        ]
        return pl.DataFrame(mentions, MENTION_COLUMNS, orient="row")

    return link_texts


def compute_scores(predicted: pl.DataFrame, gold: pl.DataFrame) -> tuple[float, float, float]:
    """Return precision, recall and F1."""
    correct = len(predicted.join(gold, on=MENTION_COLUMNS, how="semi"))
    return correct / len(predicted), correct / len(gold), 2 * correct / (len(predicted) + len(gold))


LINKER_BUILDERS = {"PhraseMatcher": build_spacy_matcher, "Linker": build_linker}


def measure_accuracy() -> None:
    dev, test = map(read_medmentions, ("dev", "test"))
    all_aliases = build_dictionary(dev)
    rows = []
    for name, build in LINKER_BUILDERS.items():
        filtered_aliases = drop_imprecise_aliases(all_aliases, build(all_aliases), dev)
        for kind, aliases in {"full": all_aliases, "filtered": filtered_aliases}.items():
            scores = compute_scores(build(aliases)(test.documents["text"]), test.mentions)
            rows.append([name, kind, f"{len(aliases):,}", *(f"{score:.3f}" for score in scores)])
    print_table(["Linker", "Dictionary", "Aliases", "Precision", "Recall", "F1"], rows)


def measure_speed() -> None:
    """Time each run on the test split with a new linker that was warmed up on the dev split."""
    dev = read_medmentions("dev")
    texts = read_medmentions("test").documents["text"]
    aliases = build_dictionary(dev)
    rows = []
    for name, build in LINKER_BUILDERS.items():
        rates = []
        for _ in range(5):
            link = build(aliases)
            link(dev.documents["text"])
            rates.append(len(texts) / measure_wall_time(link, texts)[1])
        rows.append([name, f"{statistics.median(rates):,.0f}", f"{min(rates):,.0f} to {max(rates):,.0f}"])
    print_table(["Linker", "Documents a second, median of 5", "Range"], rows)


def print_with_peak_memory(message: str) -> None:
    print(f"{message}, peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


def measure_compilation(directory: str, alias_count: int = 3_000_000) -> None:
    """Write three aliases of 2 to 7 words per concept. Half the words are from real notes, half random."""
    rng = np.random.default_rng(0)
    real_words = pl.read_parquet(MTSAMPLES_PATH)["text"].str.extract_all(r"[A-Za-z]{3,}").explode()
    random_words = pl.Series(rng.integers(97, 123, (500_000, 9), np.uint8).view("S9").ravel())
    words = pl.concat([real_words.drop_nulls().head(500_000), random_words.cast(pl.String)])
    lengths = pl.Series(rng.integers(2, 8, alias_count))
    columns = (
        pl.when(lengths > index).then(words.gather(rng.integers(len(words), size=alias_count)))
        for index in range(7)
    )
    alias = pl.concat_str(columns, separator=" ", ignore_nulls=True)
    cui = (pl.int_range(alias_count) // 3).cast(pl.String).str.zfill(7)
    line = pl.format("C{}|ENG|P||PF||Y|||||MADE|PT||{}|0|N||", cui, alias)
    Path(directory).mkdir(exist_ok=True)
    pl.select(line).write_csv(Path(directory, "MRCONSO.RRF"), include_header=False, quote_style="never")
    print_with_peak_memory(f"Compiled in {measure_wall_time(Terminology.open, directory)[1]:.0f} s")


def measure_loading(directory: str) -> None:
    start = time.perf_counter()
    linker = Linker(Terminology.open(directory))
    linker.link(pl.Series(["chest pain"]))
    seconds = time.perf_counter() - start
    print_with_peak_memory(f"{len(linker.terminology.aliases):,} aliases: first note after {seconds:.1f} s")
    texts = pl.read_parquet(MTSAMPLES_PATH)["text"]
    rate = len(texts) / measure_wall_time(linker.link, texts)[1]
    print_with_peak_memory(f"{rate:,.0f} MTSamples notes a second")


if __name__ == "__main__":
    commands = {
        "accuracy": measure_accuracy,
        "speed": measure_speed,
        "make": measure_compilation,
        "load": measure_loading,
    }
    commands[sys.argv[1]](*sys.argv[2:])
