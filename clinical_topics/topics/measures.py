"""Perplexity, coherence, tree quality and stability, computed identically for every topic model."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from clinical_topics.errors import InputError
from clinical_topics.metrics.coherence import compute_c_v, compute_npmi, compute_pairwise_npmi
from clinical_topics.text import Texts, as_corpus
from clinical_topics.text.tokens import Counts
from clinical_topics.topics.base import TopicModel
from clinical_topics.topics.tree import WORD_POOL_SIZE, compute_topic_overlap, rank_words

_ENTRY_BATCH_SIZE = 2**14


def completion_perplexity(model: TopicModel, texts: Texts, seed: int = 0) -> float:
    """Infer topic proportions from a random half of each text's tokens, and score the other half.

    Parameters
    ----------
    model : TopicModel
        A fitted model with the tag `supports_perplexity`.
    texts : sequence of str or Corpus
        Held-out texts.
    seed : int, default=0
        The seed of the split into halves. Models with the same terms get the same halves.

    Returns
    -------
    float
        The perplexity per token. Lower is better.

    Examples
    --------
    >>> from clinical_topics import LDA
    >>> texts = ["chest chest pain", "cough cough wheeze"] * 20
    >>> model = LDA(2).fit(texts)
    >>> completion_perplexity(model, texts) < len(model.words_)
    True
    """
    counts = model.term_counter_.get_counts(as_corpus(texts))
    first_half = counts.matrix.copy()
    first_half.data[:] = np.random.default_rng(seed).binomial(first_half.data.astype(np.int64), 0.5)
    first_half.eliminate_zeros()
    observed, scored = (
        Counts(counts.terms, half).select_terms(model.words_)
        for half in (first_half, counts.matrix - first_half)
    )
    return _compute_perplexity(model, observed, scored)


def reconstruction_perplexity(model: TopicModel, texts: Texts, *, by_document: bool = False) -> float:
    """Score the same tokens that the topic proportions were inferred from.

    This rewards memorisation, so report it only beside `completion_perplexity`.

    Parameters
    ----------
    model : TopicModel
        A fitted model with the tag `supports_perplexity`.
    texts : sequence of str or Corpus
        Held-out texts.
    by_document : bool, default=False
        Weight every text equally, as the HDDM paper's equation 27 does, instead of every token.

    Returns
    -------
    float
        The perplexity per token. Lower is better.

    Examples
    --------
    >>> from clinical_topics import LDA
    >>> texts = ["chest chest pain", "cough cough wheeze"] * 20
    >>> model = LDA(2).fit(texts)
    >>> round(reconstruction_perplexity(model, texts))
    2
    """
    counts = model.count_words(texts)
    weights = sparse.diags_array(1 / np.maximum(counts.sum(axis=1, dtype=np.float64), 1))
    return _compute_perplexity(model, counts, weights @ counts if by_document else counts)


def _compute_perplexity(model: TopicModel, observed: sparse.csr_array, scored: sparse.csr_array) -> float:
    if not scored.nnz:
        raise InputError("These texts have too few words of the model's vocabulary to give a perplexity.")
    mixture = model.mixture(observed)
    is_used = mixture.any(axis=0)
    theta = np.ascontiguousarray(mixture[:, is_used])
    beta = np.ascontiguousarray(model.components_[is_used].T)
    entries = scored.tocoo()
    log_likelihood = 0.0
    for start in range(0, entries.nnz, _ENTRY_BATCH_SIZE):
        rows, words, counts = (array[start:][:_ENTRY_BATCH_SIZE] for array in (*entries.coords, entries.data))
        log_likelihood += counts @ np.log(np.einsum("ij,ij->i", theta[rows], beta[words]), dtype=np.float64)
    return float(np.exp(-log_likelihood / entries.data.sum(dtype=np.float64)))


@dataclass(frozen=True)
class LevelQuality:
    """The coherence and diversity of one level's topics.

    Attributes
    ----------
    level, topics : int
        The level, 0 being the coarsest, and its number of topics.
    c_v, npmi : float
        The mean coherence of its topics.
    diversity : float
        The proportion of its topics' top 10 words that are distinct.
    """

    level: int
    topics: int
    c_v: float
    npmi: float
    diversity: float

    @property
    def quality(self) -> float:
        """The product of `c_v` and `diversity`."""
        return self.c_v * self.diversity


def topic_quality(
    model: TopicModel,
    texts: Texts,
    *,
    words: int = 10,
    pool: int | None = WORD_POOL_SIZE,
    c_v_window: int | None = 110,
    npmi_window: int | None = 10,
) -> list[LevelQuality]:
    """Compute the coherence and diversity of each level's topics.

    Parameters
    ----------
    model : TopicModel
        A fitted model.
    texts : sequence of str or Corpus
        The texts in which co-occurrences are counted.
    words : int, default=10
        The number of top words per topic for coherence. Diversity always uses 10.
    pool : int or None, default=30
        As in `TopicModel.top_words`.
    c_v_window, npmi_window : int or None, default=110 and 10
        The co-occurrence windows, in tokens. None is the whole document, for texts without word order.

    Returns
    -------
    list of LevelQuality
        One per level, coarse to fine.

    Notes
    -----
    NPMI is the mean normalised pointwise mutual information of the pairs of top words. C_V is the mean cosine
    between each word's NPMI vector and their sum. Both equal gensim's, in which a word leaves the sliding
    window with its first occurrence. Unused topics count towards the means, with arbitrary words.

    Examples
    --------
    >>> from clinical_topics import LDA
    >>> texts = ["chest chest pain", "cough cough wheeze"] * 20
    >>> model = LDA(2).fit(texts)
    >>> [level.topics for level in topic_quality(model, texts)]
    [2]
    """
    tokens = model.term_counter_.tokenize(as_corpus(texts))
    top_words = rank_words(model.components_, model.levels_, words, pool)
    top_ten = rank_words(model.components_, model.levels_, 10, pool)
    c_v = compute_c_v(compute_pairwise_npmi(top_words, tokens, c_v_window))
    npmi = compute_npmi(compute_pairwise_npmi(top_words, tokens, npmi_window))
    qualities = []
    for level in np.unique(model.levels_).tolist():
        topics = np.flatnonzero(model.levels_ == level)
        diversity = len(np.unique(top_ten[topics])) / top_ten[topics].size
        coherences = float(c_v[topics].mean()), float(npmi[topics].mean())
        qualities.append(LevelQuality(level, len(topics), *coherences, diversity))
    return qualities


@dataclass(frozen=True)
class TreeQuality:
    """The coherence of a topic tree's edges, and its defects.

    The first three attributes omit the children of a single root, which have no other parent to compare with.

    Attributes
    ----------
    parent_coherence : float
        The mean NPMI, by document, between a child's top words and its parent's other top words.
    other_parent_coherence : float
        The same, with the other topics of the parent's level.
    closer_to_parent : float
        The proportion of children for which the first of these exceeds the second.
    childless : int
        The number of topics above the finest level that have no child.
    dead : int
        The number of topics whose mean proportion is below 2% of their level's mean.
    duplicates : int
        The number of topics that overlap an earlier topic of their level by more than 0.9.
    """

    parent_coherence: float
    other_parent_coherence: float
    closer_to_parent: float
    childless: int
    dead: int
    duplicates: int


def tree_quality(model: TopicModel, texts: Texts) -> TreeQuality:
    """Measure how well the topic tree fits `texts`.

    Parameters
    ----------
    model : TopicModel
        A fitted model.
    texts : sequence of str or Corpus
        The texts in which co-occurrences and topic proportions are computed.

    Returns
    -------
    TreeQuality
        Its coherences are NaN for a model with one level.

    Examples
    --------
    >>> from clinical_topics import LDA
    >>> texts = ["chest chest pain", "cough cough wheeze"] * 20
    >>> model = LDA(2).fit(texts)
    >>> tree_quality(model, texts).duplicates
    0
    """
    corpus = as_corpus(texts)
    levels = model.levels_
    relative_usage = model.compute_features(corpus).mean(axis=0) * np.bincount(levels)[levels]
    overlaps = compute_topic_overlap(model.components_, model.components_)
    is_duplicate = (np.tril(overlaps > 0.9, -1) & (levels[:, None] == levels)).any(axis=1)
    childless = np.setdiff1d(np.flatnonzero(levels < levels.max()), model.parents_)
    defect_counts = len(childless), int((relative_usage < 0.02).sum()), int(is_duplicate.sum())
    return TreeQuality(*_compute_parent_coherence(model, corpus), *defect_counts)


def _compute_parent_coherence(model: TopicModel, texts: Texts) -> tuple[float, float, float]:
    levels = model.levels_
    has_peers = np.bincount(levels)[levels] > 1
    pairs = np.argwhere((levels[:, None] == levels + 1) & has_peers)
    if not len(pairs):
        return np.nan, np.nan, np.nan
    top_words = rank_words(model.components_, levels, 10, WORD_POOL_SIZE)
    word_count = top_words.shape[1]
    child_words, parent_words = top_words[pairs.T]
    tokens = model.term_counter_.tokenize(as_corpus(texts))
    npmi = compute_pairwise_npmi(np.hstack([child_words, parent_words]), tokens, None)
    is_different = child_words[:, :, None] != parent_words[:, None, :]
    coherence = np.ma.masked_all((len(levels), len(levels)))
    coherence[*pairs.T] = npmi[:, :word_count, word_count:].mean(axis=(1, 2), where=is_different)
    children = np.unique(pairs[:, 0])
    with_parent = coherence[children, model.parents_[children]]
    coherence[children, model.parents_[children]] = np.ma.masked
    with_others = coherence[children].mean(axis=1)
    scores = with_parent, with_others, with_parent > with_others
    parent_mean, other_mean, closer_rate = (float(np.ma.filled(score.mean(), np.nan)) for score in scores)
    return parent_mean, other_mean, closer_rate


def stability(models: Sequence[TopicModel]) -> float:
    """Measure how similar the finest topics are across fits.

    Parameters
    ----------
    models : sequence of TopicModel
        At least two fitted models, usually of different seeds.

    Returns
    -------
    float
        The mean overlap of the topics, matched one to one, over every pair of models. 1 is identical.

    Examples
    --------
    >>> from clinical_topics import LDA
    >>> texts = ["chest chest pain", "cough cough wheeze"] * 20
    >>> model = LDA(2).fit(texts)
    >>> round(stability([model, LDA(2, random_state=1).fit(texts)]), 1)
    1.0
    """
    if len(models) < 2:
        raise InputError("Stability compares at least two fits of a model.")
    means = []
    for pair in combinations(models, 2):
        words = sorted(pair[0].vocabulary_.keys() & pair[1].vocabulary_.keys())
        first, second = (
            model.components_[model.levels_ == model.levels_.max()][:, [model.vocabulary_[w] for w in words]]
            for model in pair
        )
        overlaps = compute_topic_overlap(first, second)
        means.append(overlaps[linear_sum_assignment(overlaps, maximize=True)].sum() / max(overlaps.shape))
    return float(np.mean(means))
