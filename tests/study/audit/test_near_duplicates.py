import numpy as np
from scipy import sparse

from clinical_topics.study.audit.near_duplicates import cluster_near_duplicates


def test_cluster_near_duplicates_shared_template_finds_only_edited_copies():
    rng = np.random.default_rng(0)
    zipf = 1 / np.arange(1, 5001)
    counts = rng.multinomial(600, zipf / zipf.sum(), 500) + (np.arange(5000) < 400)
    edited = rng.binomial(counts[:50], 0.93) + rng.multinomial(70, zipf / zipf.sum(), 50)
    clusters = cluster_near_duplicates(
        sparse.csr_array(np.vstack([counts, edited, 0 * counts[:2]]), dtype=np.float32)
    )
    assert (clusters[500:550] == clusters[:50]).all()
    assert len(set(clusters)) == 502
