"""Time the passage embedder against `SentenceTransformer.encode` in the same precision, on OHSUMED.

    python benchmarks/embeddings.py [float32|bfloat16] [ABSTRACT_COUNT] [RUN_COUNT]

Times are CPU seconds on one thread, and the methods' runs alternate.
"""

import sys
from functools import partial

import numpy as np
import torch
from common import measure_cpu_time, read_corpus
from printing import print_table
from sentence_transformers import SentenceTransformer

from clinical_topics.text.embeddings import DEFAULT_ENCODER, Encoder
from clinical_topics.text.embeddings.checkpoint import Checkpoint
from clinical_topics.text.embeddings.embedder import PassageEmbedder
from clinical_topics.text.embeddings.model_lookup import locate_model

SUBSET_STEP = 8


def main(precision: str = "float32", abstract_count: str = "200", run_count: str = "3") -> None:
    torch.set_num_threads(1)
    directory = locate_model(DEFAULT_ENCODER)
    embedder = PassageEmbedder(Checkpoint(directory, prompt=""), torch.device("cpu"), precision)
    library = SentenceTransformer(str(directory), device="cpu", model_kwargs={"dtype": precision})
    texts = read_corpus("ohsumed")[0].texts[: int(abstract_count)].to_list()
    documents = embedder.split_texts(texts, Encoder().passage_tokens)
    passages = [passage for document in documents for passage, _ in document]
    methods = {
        "`SentenceTransformer.encode`": library.encode,
        "`SentenceTransformer.encode`, `batch_size=1`": partial(library.encode, batch_size=1),
        "`Encoder`": embedder.encode_passages,
    }
    subset_vectors = {name: encode(passages[::SUBSET_STEP]) for name, encode in methods.items()}
    rates: dict[str, list[float]] = {name: [] for name in methods}
    differences = {}
    for _ in range(int(run_count)):
        for name, encode in methods.items():
            vectors, seconds = measure_cpu_time(encode, passages)
            rates[name].append(len(passages) / seconds)
            differences[name] = np.abs(vectors[::SUBSET_STEP] - subset_vectors[name]).max(axis=1)

    def format_row(name: str) -> list[str]:
        return [
            name,
            ", ".join(f"{rate:.1f}" for rate in rates[name]),
            f"{np.count_nonzero(differences[name])} of {len(differences[name])}",
            f"{differences[name].max():.0e}",
        ]

    print(f"{len(texts)} abstracts, {len(passages)} passages, {precision}\n")
    header = ["Method", "Passages a second", "Vectors that change with the batch", "Largest change"]
    print_table(header, map(format_row, methods))


if __name__ == "__main__":
    main(*sys.argv[1:])
