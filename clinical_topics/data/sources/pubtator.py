"""Read PubTator files, such as MedMentions: each document's title, abstract and annotated mentions."""

import re
from collections.abc import Iterator
from itertools import batched
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import polars as pl

from clinical_topics.data.sources.files import open_text
from clinical_topics.data.sources.tables import Table
from clinical_topics.errors import InputError

_DOCUMENT_SCHEMA = pl.Schema({"doc_id": pl.String, "text": pl.String})
_MENTION_SCHEMA = pl.Schema(
    {"doc_id": pl.String, "row": pl.Int64, "start": pl.Int64, "end": pl.Int64}
    | {"cui": pl.String, "semantic_type": pl.String}
)
_WORD = re.compile(r"\w+")
_PASSAGE = re.compile(r"([^|\t]+)\|([ta])\|(.*)")
_MENTION = re.compile(r"[^\t]+\t(\d+)\t(\d+)\t([^\t]*)\t([^\t]*)\t?(?:UMLS:)?([^\t]*)")


class PubTator(NamedTuple):
    """The content of a PubTator file.

    Attributes
    ----------
    documents : polars.DataFrame
        `doc_id`, and `text`: the title, a space and the abstract.
    mentions : polars.DataFrame
        `doc_id`, `row`, `start`, `end`, `cui` and `semantic_type`. A mention's text is
        `documents["text"][row][start:end]`.
    """

    documents: pl.DataFrame
    mentions: pl.DataFrame


def read_pubtator(path: str | PathLike[str]) -> PubTator:
    r"""Read the documents and annotated mentions of a PubTator file.

    Parameters
    ----------
    path : str or path
        A UTF-8 file, which may be gzipped.

    Returns
    -------
    PubTator
        The tables `documents` and `mentions`. Concept ids lose any `UMLS:` prefix, and relations are skipped.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "corpus.txt")
    ...     _ = path.write_text("1|t|Fever\n1\t0\t5\tFever\tT184\tC0015967\n")
    ...     documents, mentions = read_pubtator(path)
    >>> mentions["cui"].to_list()
    ['C0015967']
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no file {path}. Pass a PubTator file.")
    documents = []
    mentions = []
    for row, (doc_id, text, annotations) in enumerate(_iter_documents(path)):
        documents.append((doc_id, text))
        for line_number, line in annotations:
            if not (mention := _MENTION.match(line)):
                if re.match(r"[^\t]+\t\d", line):
                    raise InputError(
                        f"The mention at line {line_number} of {path.name} lacks fields. Add them."
                    )
                continue
            start, end, mention_text, types, cui = mention.groups()
            # Published corpora sometimes drop a mention's quotes.
            if _WORD.findall(text[int(start) : int(end)]) != _WORD.findall(mention_text):
                raise InputError(
                    f"The mention at line {line_number} of {path.name} differs from the text at its offsets. "
                    "They must count characters in the title, one space and the abstract."
                )
            mentions.append((doc_id, row, int(start), int(end), cui.strip() or None, types.replace(",", "|")))
    if not documents:
        raise InputError(f"{path.name} is empty. It needs a title line, ID|t|TITLE, for each document.")
    return PubTator(
        pl.DataFrame(documents, _DOCUMENT_SCHEMA, orient="row"),
        pl.DataFrame(mentions, _MENTION_SCHEMA, orient="row"),
    )


def is_pubtator(path: Path, encoding: str) -> bool:
    """Return whether `path` is a .pubtator file, or a .txt file that starts with a title line."""
    name = path.name.lower().removesuffix(".gz")
    if not path.is_file() or not name.endswith((".txt", ".pubtator")):
        return False
    with open_text(path, encoding) as file:
        first_line = next(filter(str.strip, file), "")
    return name.endswith(".pubtator") or bool(_PASSAGE.match(first_line))


def open_pubtator(path: Path, encoding: str) -> Table:
    """Open the documents as a table, without their mentions."""

    def iter_batches(columns: list[str], batch_size: int) -> Iterator[pl.DataFrame]:
        rows = (document[:2] for document in _iter_documents(path, encoding))
        for batch in batched(rows, batch_size, strict=False):
            yield pl.DataFrame(batch, _DOCUMENT_SCHEMA, orient="row")[columns]

    next(_iter_documents(path, encoding), None)  # Reject another format before iteration starts.
    return Table(path.name, _DOCUMENT_SCHEMA.names(), iter_batches)


def _iter_documents(
    path: Path, encoding: str | None = None
) -> Iterator[tuple[str, str, list[tuple[int, str]]]]:
    """Yield each document's id, its text, and its annotation lines with their line numbers."""
    doc_id = None
    passages: list[str] = []
    annotations: list[tuple[int, str]] = []
    with open_text(path, encoding) as file:
        for line_number, line in enumerate(file, 1):
            passage = _PASSAGE.match(line := line.rstrip("\r\n"))
            if passage and passage[2] == "t":
                if doc_id is not None:
                    yield doc_id, " ".join(passages), annotations
                doc_id = passage[1]
                passages = [passage[3]]
                annotations = []
            elif passage and passage[1] == doc_id and len(passages) == 1:
                passages.append(passage[3])
            elif doc_id is not None and line.startswith(doc_id + "\t"):
                annotations.append((line_number, line))
            elif line.strip():
                raise InputError(
                    f"Line {line_number} of {path.name} is not in PubTator format: ID|t|TITLE, "
                    "ID|a|ABSTRACT, then the mentions. If the file is a table of notes, name it .csv or .tsv."
                )
    if doc_id is not None:
        yield doc_id, " ".join(passages), annotations
