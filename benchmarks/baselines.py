"""Each command's job, done the conventional way with DuckDB or a pickled scikit-learn pipeline.

python benchmarks/baselines.py FUNCTION [ARGUMENT ...]

A function imports only what it needs, because its whole process is timed.
"""

import pickle
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

TOPIC_COUNT = 256  # As many features as hddm has.
BATCH_SIZE = 10_000
OUTPUT_FILE = "baseline.parquet"


def scan_notes(path: str) -> None:
    import duckdb

    duckdb.read_csv(path).aggregate("sum(length(text))").fetchall()


def copy_notes(path: str) -> None:
    import duckdb

    duckdb.read_csv(path).write_csv("baseline.csv.gz")


def match_aliases(terminology: str, source: str) -> None:
    import polars as pl

    aliases = pl.read_csv(terminology, separator="\t")["alias"].unique().to_list()
    matches = pl.col("text").str.extract_many(aliases, ascii_case_insensitive=True)
    read_documents(source).select(matches).write_parquet(OUTPUT_FILE)


def read_documents(source: str) -> Any:
    """Read a Parquet file, or a cohort with each stay's notes joined."""
    import polars as pl

    if source.endswith(".parquet"):
        return pl.read_parquet(source)
    texts = (
        pl.read_parquet(f"{source}/notes.parquet").group_by("stay_id").agg(pl.col("text").str.join("\n\n"))
    )
    return pl.read_parquet(f"{source}/stays.parquet").join(texts, on="stay_id", maintain_order="left")


def iter_texts(source: str) -> Iterator[list[str]]:
    from pyarrow.parquet import ParquetFile

    if source.endswith(".parquet"):
        for batch in ParquetFile(source).iter_batches(BATCH_SIZE, columns=["text"]):
            yield batch["text"].to_pylist()
    else:
        yield read_documents(source)["text"].to_list()


def build_pipeline(*, has_topics: bool, has_head: bool) -> Any:
    import numpy as np
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.pipeline import make_pipeline

    steps = [TfidfVectorizer(min_df=3, sublinear_tf=True, dtype=np.float32)]
    if has_topics:
        steps.append(TruncatedSVD(TOPIC_COUNT, random_state=0))
    if has_head:
        steps.append(OneVsRestClassifier(LogisticRegression()))
    return make_pipeline(*steps)


def read_labeled_texts(source: str) -> tuple[list[str], Any]:
    from sklearn.preprocessing import MultiLabelBinarizer

    documents = read_documents(source)
    return documents["text"].to_list(), MultiLabelBinarizer().fit_transform(documents["labels"].to_list())


def fit_model(source: str) -> None:
    pipeline = build_pipeline(has_topics=True, has_head=False).fit(read_documents(source)["text"])
    Path("model.pickle").write_bytes(pickle.dumps(pipeline))


def train_predictor(source: str) -> None:
    pipeline = build_pipeline(has_topics=True, has_head=True).fit(*read_labeled_texts(source))
    Path("predictor.pickle").write_bytes(pickle.dumps(pipeline))


def load_pipeline(name: str) -> Any:
    return pickle.loads(Path(f"{name}.pickle").read_bytes())


def write_matrices(matrices: Iterator[Any]) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    tables = (pa.table({str(index): column for index, column in enumerate(each.T)}) for each in matrices)
    first_table = next(tables)
    with ParquetWriter(OUTPUT_FILE, first_table.schema, use_dictionary=False, compression="none") as writer:
        writer.write_table(first_table)
        for table in tables:
            writer.write_table(table)


def write_features(source: str) -> None:
    write_matrices(map(load_pipeline("model").transform, iter_texts(source)))


def write_predictions(source: str) -> None:
    write_matrices(map(load_pipeline("predictor").predict_proba, iter_texts(source)))


def write_explanations(source: str) -> None:
    """Score each text without each of its sentences."""
    pipeline = load_pipeline("predictor")

    def compute_losses(text: str) -> Any:
        sentences = re.split(r"(?<=[.!?])\s+", text)
        copies = [" ".join(sentences[:index] + sentences[index + 1 :]) for index in range(len(sentences))]
        scores = pipeline.decision_function([*copies, text])
        return scores[-1] - scores[:-1]

    write_matrices(compute_losses(text) for texts in iter_texts(source) for text in texts)


def write_top_words() -> None:
    vectorizer, decomposition = load_pipeline("model")
    words = vectorizer.get_feature_names_out()[(-decomposition.components_).argsort()[:, :10]]
    Path("baseline.txt").write_text("\n".join(map(", ".join, words)), encoding="utf-8")


def cross_validate(source: str) -> None:
    """Score pipelines with and without topics on 2 random splits."""
    from sklearn.model_selection import ShuffleSplit, cross_val_score

    texts, labels = read_labeled_texts(source)
    for has_topics in True, False:
        pipeline = build_pipeline(has_topics=has_topics, has_head=True)
        cross_val_score(
            pipeline, texts, labels, scoring="roc_auc", cv=ShuffleSplit(2, random_state=0), n_jobs=2
        )


def compute_perplexity(source: str) -> None:
    from sklearn.decomposition import LatentDirichletAllocation
    from sklearn.feature_extraction.text import CountVectorizer

    counts = CountVectorizer(min_df=3, stop_words="english").fit_transform(read_documents(source)["text"])
    test_count = counts.shape[0] // 10
    LatentDirichletAllocation(128, random_state=0).fit(counts[test_count:]).perplexity(counts[:test_count])


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
