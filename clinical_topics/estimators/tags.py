"""The capabilities and requirements that a model declares."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ModelTags:
    """The result of an estimator's `get_model_tags`.

    Parameters
    ----------
    supervised : bool
        Whether `fit` requires labels.
    hierarchical : bool
        Whether `topics` accepts one size per level.
    supports_perplexity : bool
        Whether topic proportions can be inferred from word counts alone.
    requires_encoder : bool
        Whether the model reads passage embeddings through `EncoderSource`.
    uses_word_vectors : bool
        Whether the model accepts a file of word vectors through `WordVectorSource`.
    requires_texts : bool
        Whether the model reads `corpus.texts`. Other models' workers receive only the prepared views.
    uses_head : bool
        Whether the `head` parameter selects the final classifier.
    sequence_parameters : tuple of str
        Parameters whose single value is a list of numbers, and so is not a grid.

    Examples
    --------
    >>> from clinical_topics import TFIDF
    >>> TFIDF().get_model_tags().supervised
    False
    """

    supervised: bool = False
    hierarchical: bool = False
    supports_perplexity: bool = False
    requires_encoder: bool = False
    uses_word_vectors: bool = False
    requires_texts: bool = False
    uses_head: bool = False
    sequence_parameters: tuple[str, ...] = ()
