"""Measure the accuracy and speed of sentences and assertions, beside medspaCy.

    POLARS_MAX_THREADS=1 python benchmarks/assertions.py accuracy|speed MEDSPACY_PYTHON

MEDSPACY_PYTHON is the interpreter of an environment that has medspacy.
"""

import json
import re
import subprocess
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from common import DATA_DIRECTORY, measure_cpu_time
from printing import print_table
from sklearn.feature_extraction.text import CountVectorizer

from clinical_topics import TFIDF, Corpus
from clinical_topics.text.annotation import ASSERTIONS, annotate_texts
from clinical_topics.text.concepts.assertion import classify_assertions
from clinical_topics.text.concepts.words import Words

type Documents = list[tuple[str, list[tuple[int, int]]]]
type Rows = Iterator[list[object]]
OPENI_PATTERNS = {
    "Airspace Disease": "air ?space disease",
    "Cardiomegaly": "cardiomegaly",
    "Emphysema": "emphysema",
    "Fractures, Bone": "fractures?",
    "Infiltrate": "infiltrates?",
    "Nodule": "nodules?",
    "Opacity": "opacit(?:y|ies)",
    "Pleural Effusion": "effusions?",
    "Pulmonary Atelectasis": "atelectasis",
    "Pulmonary Congestion": "congestion",
}
MEDSPACY_STRIDE = 50  # medspaCy is timed on every 50th document, and scaled by the character count.


def read_table(name: str) -> pl.DataFrame:
    return pl.read_parquet(DATA_DIRECTORY / name / f"{name}.parquet")


def run_medspacy(documents: Documents, interpreter: str) -> dict[str, Any]:
    command = [interpreter, Path(__file__).with_name("medspacy_context.py")]
    process = subprocess.run(command, input=json.dumps(documents), capture_output=True, text=True, check=True)
    return json.loads(process.stdout)


def classify_spans(documents: Documents, interpreter: str) -> dict[str, np.ndarray]:
    """Return each system's assertions for the spans of `documents`."""
    words = Words.from_texts(pl.Series([text for text, _ in documents]))
    row, start, end = np.array([(row, *span) for row, (_, spans) in enumerate(documents) for span in spans]).T
    first = np.searchsorted(words.row << 32 | words.end, row << 32 | start, "right")
    last = np.searchsorted(words.row << 32 | words.start, row << 32 | end) - 1
    return {
        "No rules": np.full(len(row), "present"),
        "medspaCy": np.array(run_medspacy(documents, interpreter)["assertions"]),
        "Rules, version 1": classify_assertions(words, first, last, "en", 1).to_numpy(),
        "Rules, version 2": classify_assertions(words, first, last, "en", 2).to_numpy(),
    }


def measure_openi(interpreter: str) -> Rows:
    """Predict a code for each held-out report that has its word, if any occurrence is present or possible."""
    table = read_table("openi")
    table = table.filter([zlib.crc32(identifier.encode()) % 2 == 1 for identifier in table["doc_id"]])
    documents: Documents = []
    labels = []
    for code, pattern in OPENI_PATTERNS.items():
        for text, codes in table.select("text", "labels").iter_rows():
            if spans := [match.span() for match in re.finditer(rf"(?i)\b{pattern}\b", text)]:
                documents.append((text, spans))
                labels.append(code in codes)
    is_coded = np.array(labels)
    starts = np.cumsum([0, *(len(spans) for _, spans in documents[:-1])])
    yield [f"{len(labels):,} pairs, {is_coded.sum()} coded", "Precision", "Recall", "F1", "Accuracy"]
    for name, assertions in classify_spans(documents, interpreter).items():
        is_predicted = np.logical_or.reduceat(np.isin(assertions, ["present", "possible"]), starts)
        correct_count = (is_predicted & is_coded).sum()
        totals = is_predicted.sum(), is_coded.sum(), (is_predicted.sum() + is_coded.sum()) / 2
        scores = [*(correct_count / total for total in totals), np.mean(is_predicted == is_coded)]
        yield [name, *(f"{score:.3f}" for score in scores)]


def measure_mtsamples(interpreter: str) -> Rows:
    """Compare with the model-labelled mentions of assertion_labels.csv."""
    labels = pl.read_csv(
        Path(__file__).with_name("assertion_labels.csv"), schema_overrides={"doc_id": pl.String}
    )
    labels = labels.join(read_table("mtsamples"), on="doc_id", maintain_order="left")
    documents = [(text, [(start, end)]) for text, start, end in labels.select("text", "start", "end").rows()]
    expected = labels["assertion"].to_numpy()
    yield ["Correct / predicted", *(f"{name} ({sum(expected == name)})" for name in ASSERTIONS), "Accuracy"]
    for system, actual in classify_spans(documents, interpreter).items():
        counts = (f"{sum(expected[actual == name] == name)} / {sum(actual == name)}" for name in ASSERTIONS)
        yield [system, *counts, f"{np.mean(actual == expected):.3f}"]


def measure_speed(interpreter: str) -> Rows:
    """Report the least CPU time of 3 interleaved runs, after a call that loads the kernels and rules."""
    yield [
        "CPU seconds",
        "Annotation",
        "Text to counts",
        "CountVectorizer",
        "medspaCy",
        "medspaCy / text to counts",
    ]
    for name in ("openi", "tcga_reports", "mtsamples"):
        texts = read_table(name)["text"]
        model = TFIDF().fit(texts)
        functions = (
            annotate_texts,
            lambda texts, model=model: model.count_words(Corpus(texts)),
            lambda texts: CountVectorizer().fit_transform(texts.to_list()),
        )
        seconds = np.min(
            [[measure_cpu_time(function, texts)[1] for function in functions] for _ in range(3)], 0
        )
        sample = texts[::MEDSPACY_STRIDE]
        scale = texts.str.len_chars().sum() / sample.str.len_chars().sum()
        peer_seconds = scale * run_medspacy([(text, []) for text in sample], interpreter)["seconds"]
        yield [
            name,
            *(f"{value:.2f}" for value in seconds),
            f"{peer_seconds:.1f}",
            f"{peer_seconds / seconds[1]:.0f}",
        ]


if __name__ == "__main__":
    for measure in {"accuracy": (measure_openi, measure_mtsamples), "speed": (measure_speed,)}[sys.argv[1]]:
        rows = measure(sys.argv[2])
        print_table([str(cell) for cell in next(rows)], rows)
