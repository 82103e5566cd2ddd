"""The inner loop of LDA's collapsed Gibbs sampler.

A token's topic depends on the previous token's, which leaves the CPU waiting on one chain of instructions.
The kernel therefore cuts its tokens into streams that share no document, and resamples one token of each
stream per step. As between threads, a stream sees the other streams' changes to the topic totals late.

The weights of the topics are summed in SIMD lanes: lane i holds topics i, i + `LANE_COUNT` and so on. The
rank of a draw among the cumulative sums, taken lane by lane, gives its topic without a branch.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from clinical_topics.simd import (
    LANE_COUNT,
    accumulate_lanes,
    broadcast_scalar,
    count_lanes_at_most,
    get_last_lane,
    load_vector,
    prefetch,
    store_vector,
)

_STREAM_COUNT = 8


@njit(cache=True, nogil=True, error_model="numpy")
def resample_tokens(
    documents: NDArray[np.uint32],
    words: NDArray[np.uint32],
    assignments: NDArray[np.uint16],
    streams: NDArray[np.uint64],
    document_topics: NDArray[np.float32],
    word_topics: NDArray[np.float32],
    initial_totals: NDArray[np.float64],
    prior: NDArray[np.float32],
    eta: np.float32,
    rng_state: np.uint64,
) -> NDArray[np.float64]:
    """Draw each token's topic in proportion to (n_dk + alpha_k) (n_wk + eta) / (n_k + V eta).

    `documents` is sorted. The tables' width is a multiple of `LANE_COUNT`, and their columns from
    `len(prior)` on are zero. A token whose assignment is `len(prior)` is not yet counted in them. Update the
    assignments and tables in place, and return the change in each topic's total.
    """
    topic_count = len(prior)
    width = word_topics.shape[1]
    eta_sum = np.float64(eta) * len(word_topics)
    etas = broadcast_scalar(eta)
    totals = initial_totals.copy()
    tokens = streams[0].copy()
    ends = streams[1]
    current_documents = np.full(_STREAM_COUNT, -1)
    factors = np.zeros((_STREAM_COUNT, width), np.float32)  # The part of a weight that no word affects.
    cumulative_sums = np.empty((_STREAM_COUNT, width), np.float32)
    remainders = np.empty((_STREAM_COUNT, LANE_COUNT), np.float32)
    chunk_count = width // LANE_COUNT
    topics_by_rank = np.empty(width + 1, np.uint16)
    for rank in range(width + 1):
        topics_by_rank[rank] = min(rank % chunk_count * LANE_COUNT + rank // chunk_count, topic_count - 1)

    def update_factor(stream: int, document: int, topic: int) -> None:
        numerator = document_topics[document, topic] + prior[topic]
        factors[stream, topic] = numerator / np.float32(totals[topic] + eta_sum)

    def add_count(stream: int, token: int, change: np.float32) -> None:
        topic = assignments[token]
        document_topics[documents[token], topic] += change
        word_topics[words[token], topic] += change
        totals[topic] += change
        update_factor(stream, documents[token], topic)

    last_token = np.uint64(len(words) - 1)
    stream_count = len(tokens)
    while stream_count:
        for stream in range(stream_count):
            token = tokens[stream]
            document = documents[token]
            if document != current_documents[stream]:
                current_documents[stream] = document
                for topic in range(topic_count):
                    update_factor(stream, document, topic)
            if assignments[token] < topic_count:
                add_count(stream, token, np.float32(-1))

        for stream in range(stream_count):
            word_offset = np.int64(words[tokens[stream]]) * width
            next_offset = np.int64(words[min(tokens[stream] + np.uint64(1), last_token)]) * width
            sums = broadcast_scalar(0)
            for chunk in range(chunk_count):
                column = chunk * LANE_COUNT
                word_weights = load_vector(word_topics, word_offset + column) + etas
                sums = sums + load_vector(factors, stream * width + column) * word_weights
                store_vector(cumulative_sums, stream * width + column, sums)
                prefetch(word_topics, next_offset + column)

        for stream in range(stream_count):
            sums = load_vector(cumulative_sums, stream * width + width - LANE_COUNT)
            lane_ends = accumulate_lanes(sums)
            # Knuth's linear congruential generator.
            rng_state = rng_state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            uniform = np.float32(np.int64(rng_state >> np.uint64(40))) * np.float32(2**-24)
            draws = broadcast_scalar(uniform * get_last_lane(lane_ends))
            store_vector(remainders, stream * LANE_COUNT, draws - (lane_ends - sums))

        for stream in range(stream_count):
            limits = load_vector(remainders, stream * LANE_COUNT)
            rank = 0
            for chunk in range(chunk_count):
                sums = load_vector(cumulative_sums, stream * width + chunk * LANE_COUNT)
                rank += count_lanes_at_most(sums, limits)
            token = tokens[stream]
            new_topic = topics_by_rank[np.uint64(rank)]
            assignments[token] = new_topic
            # Rounding can select a seeded topic that disallows the word. The last topic is never seeded.
            if word_topics[words[token], new_topic] + eta <= 0:
                assignments[token] = topic_count - 1

        for stream in range(stream_count):
            add_count(stream, tokens[stream], np.float32(1))
            tokens[stream] += np.uint64(1)
        while stream_count and tokens[stream_count - 1] == ends[stream_count - 1]:
            stream_count -= 1
    return totals - initial_totals


def split_into_streams(documents: NDArray) -> NDArray[np.uint64]:
    """Return the starts and ends of streams of similar length that share no document, longest first."""
    indices = np.arange(_STREAM_COUNT) * len(documents) // _STREAM_COUNT
    cuts = documents[indices[indices < len(documents)]]
    bounds = np.append(np.unique(np.searchsorted(documents, cuts)), len(documents))
    order = np.argsort(-np.diff(bounds), kind="stable")
    return np.array([bounds[order], bounds[order + 1]], np.uint64)
