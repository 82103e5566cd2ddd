"""Corpus loading and timing functions for the benchmarks."""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from clinical_topics import Corpus, Tokenizer
from clinical_topics.cohort import build_cohort
from clinical_topics.data import read_dataset
from clinical_topics.synthetic import write_database

DATA_DIRECTORY = Path(os.environ.get("CLINICAL_TOPICS_DATA", "../shared/data"))


def read_corpus(name: str) -> tuple[Corpus, np.ndarray, int | list[str]]:
    """Return the corpus `name`, a mask of its training rows, and its word list or a vocabulary size."""
    if name == "long_notes":
        with tempfile.TemporaryDirectory() as directory:
            write_database(Path(directory, "mimic"), 8000)
            build_cohort(Path(directory, "mimic"), "los-48h", Path(directory, "cohort"))
            dataset = read_dataset(Path(directory, "cohort"))
        corpus = Corpus(dataset.texts, dataset.groups)
        return corpus, corpus.groups % 5 > 0, 2000
    table = pl.read_parquet(DATA_DIRECTORY / name / f"{name}.parquet")
    vocabulary_path = DATA_DIRECTORY / name / "vocab.txt"
    vocabulary = vocabulary_path.read_text("utf-8").split() if vocabulary_path.exists() else 2000
    random_mask = np.random.default_rng(0).permutation(len(table)) % 5 > 0
    is_training = (table["split"] == "train").to_numpy() if "split" in table.columns else random_mask
    return Corpus(table["text"]), is_training, vocabulary


def get_text_settings(vocabulary: int | list[str]) -> dict[str, Any]:
    """Return a model's parameters for `read_corpus`'s `vocabulary`. Only bags of words have a list."""
    return {"vocabulary": vocabulary, "tokenizer": Tokenizer(plain_words=isinstance(vocabulary, list))}


def measure_wall_time(function: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[Any, float]:
    """Call `function`, and return its result and the elapsed seconds."""
    start_time = time.perf_counter()
    return function(*args, **kwargs), time.perf_counter() - start_time


def measure_cpu_time(function: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    """Call `function`, and return its result and this process's CPU seconds."""
    start_time = time.process_time()
    return function(*args), time.process_time() - start_time


def add_tomotopy_documents(model: Any, counts: sparse.csr_array) -> None:
    """Add the non-empty rows of `counts` to a tomotopy `model`, with column indices as words."""
    words = np.repeat(counts.indices, counts.data.astype(int)).astype(str)
    for document in np.split(words, np.cumsum(counts.sum(axis=1, dtype=int))[:-1]):
        if len(document):
            model.add_doc(document.tolist())
