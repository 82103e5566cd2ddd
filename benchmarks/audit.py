"""Measure the recall and the CPU time of the audit's search for near-duplicates among long documents.

python benchmarks/audit.py
"""

import numpy as np
from common import measure_cpu_time, read_corpus
from printing import print_table
from scipy import sparse

from clinical_topics import Tokenizer
from clinical_topics.study.audit.near_duplicates import MIN_OVERLAP, cluster_near_duplicates

NOTES_PER_DOCUMENT = 6
DUPLICATE_COUNT = 400


def measure_search(notes: sparse.csr_array, document_count: int, edit_fraction: float) -> list[object]:
    """Build documents from random `notes`, add duplicates with a fraction of words replaced, and search."""
    rng = np.random.default_rng(0)
    documents = sum(
        notes[rng.integers(notes.shape[0], size=document_count)] for _ in range(NOTES_PER_DOCUMENT)
    )

    def subsample_tokens(rows: sparse.csr_array, keep_fraction: float) -> sparse.csr_array:
        rows.data = rng.binomial(rows.data.astype(int), keep_fraction).astype(np.float32)
        rows.eliminate_zeros()
        return rows

    originals = documents[:DUPLICATE_COUNT]
    duplicates = subsample_tokens(originals.copy(), 1 - edit_fraction)
    duplicates += subsample_tokens(documents[DUPLICATE_COUNT : 2 * DUPLICATE_COUNT], edit_fraction)
    shared_counts = originals.minimum(duplicates).sum(axis=1)
    is_near_duplicate = 2 * shared_counts >= MIN_OVERLAP * (originals + duplicates).sum(axis=1)
    counts = sparse.vstack([documents, duplicates], format="csr")
    clusters, seconds = measure_cpu_time(cluster_near_duplicates, counts)
    detected_count = (clusters[:DUPLICATE_COUNT] == clusters[document_count:])[is_near_duplicate].sum()
    return [
        f"{document_count:,}",
        f"{documents.sum() / document_count:,.0f}",
        f"{edit_fraction:.0%}",
        is_near_duplicate.sum(),
        detected_count,
        f"{seconds:.1f}",
    ]


if __name__ == "__main__":
    notes = read_corpus("mtsamples")[0].get_counts(Tokenizer()).matrix
    print_table(
        ["Documents", "Words in each", "Words swapped", "Near-duplicates", "Found", "CPU seconds"],
        (
            measure_search(notes, document_count, edit_fraction)
            for document_count, edit_fraction in [(4_000, 0.13), (40_000, 0.05), (40_000, 0.13)]
        ),
    )
