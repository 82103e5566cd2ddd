"""BERTopic-RNet and LDA-RNet (Jayabharathi and Logambal, 2025).

An LSTM reads a document's passages in order, and its final states are clustered as BERTopic clusters
embeddings. A passage is a sentence embedding in BERTopic-RNet, and a vector of LDA proportions in LDA-RNet.

Departures from the paper:

- It gives no training objective. Here the LSTM is trained as a sequence autoencoder (rnet_network.py).
- It also clusters the embeddings before the LSTM. Nothing uses that result, so the step is omitted.
- It gives the final states to HDBSCAN directly. Here UMAP reduces them first.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from clinical_topics.estimators.constraints import require_integer, require_positive
from clinical_topics.estimators.featurizer import LabeledCorpus
from clinical_topics.neural import choose_device
from clinical_topics.text import Corpus
from clinical_topics.text.embeddings import Passages
from clinical_topics.topics.clustering.base import ClusteringTopicModel
from clinical_topics.topics.clustering.bertopic import BERTopic
from clinical_topics.topics.clustering.rnet_network import SequenceEncoder, train_sequence_encoder
from clinical_topics.topics.gibbs.fold_in import fold_in_documents
from clinical_topics.topics.gibbs.lda import LDA


@dataclass(eq=False, repr=False, kw_only=True)
class BERTopicRNet(BERTopic):
    """BERTopic on the final states of an LSTM over passage embeddings. It requires the bertopic package.

    Parameters
    ----------
    topics : int, optional
        The number of finest topics. By default, as many as HDBSCAN finds.
    encoder : str or Path, default="sentence-transformers/all-MiniLM-L6-v2"
        A sentence-transformers model's name or directory, or a .parquet file of precomputed vectors.
    passage_tokens : int, default=256
        The maximum length of a passage. The encoder's own limit applies if it is lower. For short texts such
        as abstracts, 64 gives the LSTM a longer sequence.
    precision : {"auto", "float32"}, default="auto"
        The encoder's precision. "auto" is half precision if the hardware supports it.
    prompt : str, optional
        The prefix of every passage. None is the encoder's own, and "" is no prefix.
    hidden : int, default=256
        The size of each of the LSTM's two layers.
    epochs : int, default=10
        The number of passes over the training documents.
    learning_rate : float, default=0.001
        AdamW's learning rate.
    min_topic_size : int, default=10
        The minimum number of documents in a topic. It is lowered if necessary to reach `topics`.
    temperature : float, default=0.2
        The softmax temperature of the features. Lower values give more weight to the nearest topic.
    device : str, default="auto"
        The torch device. With "auto", the encoder uses CUDA if there is a GPU, and the LSTM uses the CPU.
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

    Examples
    --------
    >>> from clinical_topics import BERTopicRNet
    >>> BERTopicRNet(20, epochs=5).get_model_tags().requires_encoder
    True
    """

    name = "bertopic-rnet"

    hidden: int = 256
    epochs: int = 10
    learning_rate: float = 0.001

    @property
    def fit_device(self) -> torch.device:
        return choose_device(self.device, prefer_gpu=False)

    def validate_parameters(self) -> None:
        super().validate_parameters()
        require_integer(self, "hidden", "epochs")
        require_positive(self, "learning_rate")

    def _fit_clusters(self, passages: Passages, corpus: Corpus) -> dict[str, NDArray]:
        arrays, states = _fit_lstm(self, passages)
        return arrays | super()._fit_clusters(states, corpus)

    def _restore_state(self, arrays: dict[str, NDArray]) -> None:
        super()._restore_state(arrays)
        self._lstm = SequenceEncoder.from_arrays(arrays)

    def _compute_vectors(self, corpus: Corpus) -> Passages:
        return self._lstm.encode_documents(super()._compute_vectors(corpus))


@dataclass(eq=False, repr=False, kw_only=True)
class LDARNet(ClusteringTopicModel):
    """Clusters of an LSTM's final states over passages' LDA proportions. It requires the bertopic package.

    Parameters
    ----------
    topics : int, optional
        The number of finest topics. By default, as many as HDBSCAN finds.
    lda_topics : int, optional
        The number of LDA topics. By default `topics`, or 128 if that is None.
    sweeps : int, optional
        The number of LDA's Gibbs sweeps. By default, as for `LDA`.
    passage_words : int, default=50
        The maximum number of vocabulary words in a passage. The LSTM reads the square roots of each passage's
        proportions.
    hidden : int, default=256
        The size of each of the LSTM's two layers.
    epochs : int, default=10
        The number of passes over the training documents.
    learning_rate : float, default=0.001
        AdamW's learning rate.
    min_topic_size : int, default=10
        The minimum number of documents in a topic. It is lowered if necessary to reach `topics`.
    temperature : float, default=0.2
        The softmax temperature of the features. Lower values give more weight to the nearest topic.
    device : str, default="auto"
        The training device: "cpu", "cuda" or "cuda:N". "auto" is the CPU. Inference always uses the CPU.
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

    Examples
    --------
    >>> from clinical_topics import LDARNet
    >>> LDARNet(20, lda_topics=64).get_model_tags().requires_encoder
    False
    """

    name = "lda-rnet"

    lda_topics: int | None = None
    sweeps: int | None = None
    passage_words: int = 50
    hidden: int = 256
    epochs: int = 10
    learning_rate: float = 0.001

    @property
    def fit_device(self) -> torch.device:
        return choose_device(self.device, prefer_gpu=False)

    def validate_parameters(self) -> None:
        super().validate_parameters()
        require_integer(self, "lda_topics", minimum=2, optional=True)
        require_integer(self, "sweeps", optional=True)
        require_integer(self, "passage_words", "hidden", "epochs")
        require_positive(self, "learning_rate")

    def prepare_corpus(self, corpus: Corpus) -> None:
        super().prepare_corpus(corpus)
        corpus.prepare_terms(self.effective_tokenizer, in_order=True)

    def _fit(self, training: LabeledCorpus, validation: LabeledCorpus | None) -> dict[str, NDArray]:
        corpus = training.corpus
        self.prepare_corpus(corpus)
        topic_count = self.lda_topics or self.topics or LDA.topics
        lda = LDA(topic_count, sweeps=self.sweeps, random_state=self.random_state)
        lda.set_params(vocabulary=self.words_, tokenizer=self.tokenizer).fit(corpus)
        lda_arrays = {"lda.word_topics": np.ascontiguousarray(lda.components_.T), "lda.prior": lda.prior_}
        lstm_arrays, states = _fit_lstm(self, self._infer_passages(corpus, lda_arrays))
        return lda_arrays | lstm_arrays | self._fit_clusters(states, corpus)

    def _restore_state(self, arrays: dict[str, NDArray]) -> None:
        super()._restore_state(arrays)
        self._lstm = SequenceEncoder.from_arrays(arrays)

    def _compute_vectors(self, corpus: Corpus) -> Passages:
        return self._lstm.encode_documents(self._infer_passages(corpus, self.arrays_))

    def _infer_passages(self, corpus: Corpus, arrays: dict[str, NDArray]) -> Passages:
        """Split documents into equal passages, each the square root of its LDA proportions (unit norm)."""
        tokens = self.term_counter_.tokenize(corpus)
        token_counts = np.diff(tokens.offsets)
        passage_counts = -(-token_counts // self.passage_words)
        offsets = np.cumsum([0, *passage_counts])
        documents = np.repeat(np.arange(len(corpus)), passage_counts)
        positions = np.arange(len(documents)) - offsets[documents]
        starts = tokens.offsets[documents] + positions * token_counts[documents] // passage_counts[documents]
        boundaries = np.append(starts, tokens.offsets[-1])
        counts = replace(tokens, offsets=boundaries).count_terms().matrix
        proportions = fold_in_documents(counts, arrays["lda.word_topics"], arrays["lda.prior"])
        return Passages(np.sqrt(proportions), np.diff(boundaries), offsets)


def _fit_lstm(model: BERTopicRNet | LDARNet, passages: Passages) -> tuple[dict[str, NDArray], Passages]:
    """Train the LSTM of `model` on `passages`, and return its arrays and each document's final state."""
    arrays = train_sequence_encoder(
        passages,
        hidden_size=model.hidden,
        epochs=model.epochs,
        learning_rate=model.learning_rate,
        device=model.fit_device,
        seed=model._draw_seed(),
        label=f"{model.name} (seed {model.random_state})",
    )
    return arrays, SequenceEncoder.from_arrays(arrays).encode_documents(passages)
