"""BERTopic (Grootendorst, 2022), with the UMAP and HDBSCAN parameters of Jayabharathi and Logambal (2025).

Documents are embedded, reduced by UMAP and clustered by HDBSCAN. A topic's words are those of its documents.

Departures from the bertopic package:

- A long note is embedded whole, in passages, instead of being truncated.
- Vectors are centred before UMAP, so that one temperature suits every encoder.
- Features are soft assignments. The package gives one cluster, or none for about a third of the notes.
"""

from dataclasses import dataclass, replace
from pathlib import Path

from numpy.typing import NDArray

from clinical_topics.estimators.encoder_source import EncoderSource
from clinical_topics.estimators.featurizer import LabeledCorpus
from clinical_topics.estimators.tags import ModelTags
from clinical_topics.text import Corpus
from clinical_topics.text.embeddings import DEFAULT_ENCODER, Passages, Precision
from clinical_topics.topics.clustering.base import ClusteringTopicModel


@dataclass(eq=False, repr=False, kw_only=True)
class BERTopic(ClusteringTopicModel):
    """BERTopic: topics as dense regions among the notes' embeddings. It requires the bertopic package.

    Parameters
    ----------
    topics : int, optional
        The number of finest topics. By default, as many as HDBSCAN finds.
    encoder : str or Path, default="sentence-transformers/all-MiniLM-L6-v2"
        A sentence-transformers model's name or directory, or a .parquet file of precomputed vectors.
    passage_tokens : int, default=256
        The maximum length of a passage. The encoder's own limit applies if it is lower.
    precision : {"auto", "float32"}, default="auto"
        The encoder's precision. "auto" is half precision if the hardware supports it.
    prompt : str, optional
        The prefix of every passage. None is the encoder's own, and "" is no prefix.
    min_topic_size : int, default=10
        The minimum number of documents in a topic. It is lowered if necessary to reach `topics`.
    temperature : float, default=0.2
        The softmax temperature of the features. Lower values give more weight to the nearest topic.
    device : str, default="auto"
        The torch device of the encoder. "auto" is CUDA if there is a GPU.
    vocabulary : int or list of str, optional
        The number of most frequent words to keep, or the exact words. By default, every word that at least 3
        training patients use.
    tokenizer : Tokenizer, optional
        Controls lemmatisation, excluded words and concept mapping.
    random_state : int or None, default=0
        The random seed.

    Attributes
    ----------
    components_ : ndarray of shape (topics, words)
        Each topic's distribution over `words_`, in the order of the feature columns.
    levels_, parents_ : ndarray of shape (topics,)
        Each topic's level (0 is the coarsest), and its parent's column (-1 at the top).
    words_ : list of str
        The vocabulary. `vocabulary_` maps each word to its index, and `displayable_words_` marks the words
        that at least 11 training patients use.
    centre_ : ndarray of shape (dimensions,)
        The mean vector of the training documents.
    centroids_ : ndarray of shape (finest topics, dimensions)
        Each finest topic's unit vector, relative to `centre_`.
    outlier_share_ : float
        The proportion of the training documents in no cluster. They get features too.

    Notes
    -----
    The centred vectors are reduced by UMAP to 5 dimensions (15 neighbours, cosine, minimum distance 0.1), and
    clustered by HDBSCAN. Neighbours are exact, so that step is quadratic in the number of documents. A
    cluster of fewer than 3 patients is dropped, but one patient's many notes can dominate a saved centroid.

    To reach `topics`, the most similar clusters are merged, or finer ones are taken. The fit fails if there
    are still too few. Ward's linkage of the topics' c-TF-IDF is cut at a quarter and a sixteenth of the
    topics, which gives up to two coarser levels.

    Each passage is distributed over the finest topics by a softmax of its cosines with their centroids. A
    document's features are the mean over its passages, and a parent's is the sum of its children's. A blank
    document gets equal proportions.

    Examples
    --------
    >>> from clinical_topics import BERTopic
    >>> BERTopic(20, encoder="vectors.parquet").get_model_tags().requires_encoder
    True
    """

    name = "bertopic"

    encoder: str | Path = DEFAULT_ENCODER
    passage_tokens: int = 256
    precision: Precision = "auto"
    prompt: str | None = None

    def get_model_tags(self) -> ModelTags:
        return replace(super().get_model_tags(), requires_encoder=True)

    def _fit(self, training: LabeledCorpus, validation: LabeledCorpus | None) -> dict[str, NDArray]:
        self._count_training_words(training.corpus)  # Fail before embedding if no text has a known word.
        return self._fit_clusters(EncoderSource(self).embed_passages(training.corpus), training.corpus)

    def _compute_vectors(self, corpus: Corpus) -> Passages:
        return EncoderSource(self).embed_passages(corpus)
