"""Match a mentions file to the input's documents by id, and verify its offsets against their texts."""

import hashlib
from collections.abc import Iterable
from itertools import chain

import polars as pl

from clinical_topics.data import Batch, TableInput
from clinical_topics.data.parsing.cells import parse_keys
from clinical_topics.data.sources.mentions import MentionsFile, normalize_spaces, read_mentions_file
from clinical_topics.errors import InputError
from clinical_topics.text.annotation import ASSERTIONS
from clinical_topics.text.concepts.spans import extract_spans

_OFFSET_HINT = (
    "The mention must be text[start:end], counted in characters from 0: not in bytes or UTF-16 units, with "
    "CRLF as two characters, and over the whole document if its notes are joined."
)


def hash_exact_texts(texts: pl.Series) -> pl.Series:
    """Return the first 64 bits of each text's SHA-256."""
    digests = [int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) for text in texts]
    return pl.Series("text_hash", digests, pl.UInt64)


def align_mentions(path: TableInput, batches: Iterable[Batch]) -> tuple[pl.DataFrame, pl.Series]:
    """Return the verified rows of the file at `path`, keyed by `text_hash`, and every document's hash.

    Documents with identical texts share one set of rows.
    """
    remaining_batches = iter(batches)
    first_batch = next(remaining_batches)
    file = read_mentions_file(path, first_batch.keys.columns[0])
    is_unknown = ~pl.col("assertion").is_in(ASSERTIONS)
    _reject_rows(file, file.rows.filter(is_unknown), f"assertion is not one of {', '.join(ASSERTIONS)}.")

    document_chunks = []
    mention_chunks = []
    for batch in chain([first_batch], remaining_batches):
        documents = pl.select(
            doc_id=parse_keys(batch.keys.to_series()),
            text_hash=hash_exact_texts(batch.texts),
            length=batch.texts.str.len_chars(),
            has_text=batch.texts.str.contains(r"\S"),
        )
        mentions = file.rows.join(documents.with_row_index("row"), on="doc_id", maintain_order="left")
        mention_chunks.append(_verify_offsets(file, mentions, batch.texts))
        document_chunks.append(documents)
    documents = pl.concat(document_chunks)
    _check_ids(file, documents)
    return _deduplicate_texts(file, pl.concat(mention_chunks), documents), documents["text_hash"]


def _reject_rows(file: MentionsFile, invalid_rows: pl.DataFrame, reason: str) -> None:
    if len(invalid_rows):
        raise InputError(f"Row {invalid_rows['row_number'][0]} of {file.name}: {reason}")


def _verify_offsets(file: MentionsFile, mentions: pl.DataFrame, texts: pl.Series) -> pl.DataFrame:
    """Compare each span with its `text`, or without one with word boundaries. Return it with `text` set."""
    is_out_of_range = pl.col("end") > pl.col("length")
    _reject_rows(file, mentions.filter(is_out_of_range), f"end is past the document's end. {_OFFSET_HINT}")
    row, start, end, length = mentions.select(pl.col("row", "start", "end", "length").cast(pl.Int64))
    mentions = mentions.with_columns(
        span=normalize_spaces(extract_spans(texts, row.to_numpy(), start.to_numpy(), end.to_numpy()))
    )
    is_mismatch = pl.col("text").is_not_null() & pl.col("text").ne_missing(pl.col("span"))
    _reject_rows(file, mentions.filter(is_mismatch), f"text differs from the document's. {_OFFSET_HINT}")

    def read_boundary(offsets: pl.Series) -> pl.Series:
        before = (offsets - 1).clip(0).to_numpy()
        after = (offsets + 1).clip(upper_bound=length).to_numpy()
        return extract_spans(texts, row.to_numpy(), before, after)

    is_misaligned = read_boundary(start).str.contains(r"\pL\pL|\s$")
    is_misaligned |= read_boundary(end).str.contains(r"\pL\pL|^\s")
    _reject_rows(
        file,
        mentions.filter(is_misaligned, pl.col("text").is_null()),
        f"start or end is not at a word boundary. {_OFFSET_HINT} "
        "If the offsets are correct, add the covered text as column 'text'.",
    )
    return mentions.with_columns(text="span").drop("span", "row", "length", "has_text")


def _check_ids(file: MentionsFile, documents: pl.DataFrame) -> None:
    if unknown_count := (~file.ids.is_in(documents["doc_id"].implode())).sum():
        raise InputError(
            f"{unknown_count:,} of the {len(file.ids):,} document ids in {file.name} are not in the input. "
            "Use the same ids in both files, and remove the rows of other documents. If notes are joined "
            "(--unit, or a cohort), link the joined documents under the encounter's or stay's id."
        )
    is_unlisted = documents["has_text"] & ~documents["doc_id"].is_in(file.ids.implode())
    if is_unlisted.any():
        raise InputError(
            f"{file.name} has no row for {is_unlisted.sum():,} of the {len(documents):,} documents, first "
            f"for document {is_unlisted.arg_true()[0] + 1} of the input. Run the linker on every document, "
            "and for one with no mention write a row with only its id."
        )


def _deduplicate_texts(file: MentionsFile, mentions: pl.DataFrame, documents: pl.DataFrame) -> pl.DataFrame:
    """Keep the mentions of the first document with each text, after checking that its duplicates agree."""
    signature = pl.struct("start", "end", "cui", "assertion").hash().sort().alias("signature")
    duplicates = documents.filter(pl.col("text_hash").is_duplicated())
    signatures = mentions.join(duplicates, on="doc_id", how="semi").group_by("doc_id").agg(signature)
    variants = duplicates.join(signatures, on="doc_id", how="left").unique(["text_hash", "signature"])
    if variants["text_hash"].is_duplicated().any():
        raise InputError(
            f"{file.name} gives different mentions to documents with identical texts. "
            "Link every document with the same linker and settings."
        )
    first_documents = documents.unique("text_hash", keep="first")
    unique_mentions = mentions.join(first_documents, on="doc_id", how="semi")
    return unique_mentions.sort("text_hash", "row_number").drop("doc_id", "row_number")
