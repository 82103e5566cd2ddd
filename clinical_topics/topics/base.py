"""The base class of topic models: featurizers whose columns have words, a level and a parent."""

import json
import logging
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from clinical_topics.errors import InputError
from clinical_topics.estimators.constraints import is_integer, require_integer, require_parameter
from clinical_topics.estimators.featurizer import Featurizer, Vocabulary
from clinical_topics.estimators.tags import ModelTags
from clinical_topics.privacy import MIN_PATIENTS
from clinical_topics.text import Corpus, Tokenizer
from clinical_topics.topics.names import compose_default_names
from clinical_topics.topics.seeds import SeedMatcher, Seeds
from clinical_topics.topics.tree import WORD_POOL_SIZE, find_parents, find_supported_words, select_top_words

if TYPE_CHECKING:
    import polars as pl

    from clinical_topics.data import TableInput
    from clinical_topics.plotting import NotebookFigure

logger = logging.getLogger(__name__)

MAX_TOPICS_PER_LEVEL = 4096
_TOPIC_EDITS = "topic_edits"
# Negated terms share topics with findings ("cardiomegaly, no edema"), so at full weight a negative review of
# systems would raise those topics.
_NEGATED_WEIGHT = 0.01


# scikit-learn estimators compare by identity and have their own repr, so only `__init__` is generated.
@dataclass(eq=False, repr=False, kw_only=True)
class TopicModel(Featurizer):
    """Base class of the transformers from texts to topic proportions.

    A subclass implements `_fit`, which returns the arrays "components", "levels" and optionally "parents",
    and `infer_proportions`. If it reads more than word counts, it overrides `_transform` instead, and sets
    the tag `supports_perplexity` to False. Its parameters are dataclass fields, or arguments of its own
    `__init__`.

    Parameters
    ----------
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
    topic_labels_ : dict of int to str
        The label that a topic stands for, by feature column. Empty unless the model is guided by labels.
    hidden_topics_ : boolean ndarray of shape (topics,)
        The topics that a names file hides from displays. They remain feature columns.
    missing_seed_words_ : list of str
        The entries of `seed_words` that match no term of the vocabulary.

    Examples
    --------
    >>> from clinical_topics import LDA
    >>> isinstance(LDA(), TopicModel)
    True
    """

    vocabulary: Vocabulary = None
    tokenizer: Tokenizer | None = None
    random_state: int | None = 0

    def get_model_tags(self) -> ModelTags:
        return replace(super().get_model_tags(), supports_perplexity=True)

    def validate_parameters(self) -> None:
        super().validate_parameters()
        require_integer(self, "random_state", minimum=0, optional=True)

    def infer_proportions(self, counts: sparse.csr_array) -> NDArray[np.float32]:
        """Infer each level's topic proportions from `counts`, a documents x `words_` matrix."""
        raise InputError(f"{self.name} does not read word counts alone, so it has no perplexity.")

    def mixture(self, counts: sparse.csr_array) -> NDArray[np.float32]:
        """Infer the probability that each topic generates a document's next word.

        Perplexity scores `mixture(counts) @ components_`.

        Parameters
        ----------
        counts : sparse array of shape (documents, words)
            Word counts, as `count_words` returns them.

        Returns
        -------
        ndarray of shape (documents, topics)
            Rows sum to 1. Only the finest level is non-zero, unless the model draws words from every level.

        Examples
        --------
        >>> from clinical_topics import LDA
        >>> texts = ["chest chest pain", "cough cough wheeze"] * 20
        >>> model = LDA(2).fit(texts)
        >>> model.mixture(model.count_words(["chest pain"])).shape
        (1, 2)
        """
        return self.infer_proportions(counts) * (self.levels_ == self.levels_.max())

    def _transform(self, corpus: Corpus) -> NDArray[np.float32]:
        return self.infer_proportions(self._count_weighted_words(corpus))

    def _count_weighted_words(self, corpus: Corpus) -> sparse.csr_array:
        """Return the counts that features are inferred from, in which a negated term has little weight."""
        return self._weight_counts(self.count_words(corpus))

    def _weight_counts(self, counts: sparse.csr_array) -> sparse.csr_array:
        values = counts.data * self.term_counter_.get_term_weights(_NEGATED_WEIGHT)[counts.indices]
        return sparse.csr_array((values, counts.indices, counts.indptr), counts.shape)

    def _restore_state(self, arrays: dict[str, NDArray]) -> None:
        self.components_ = arrays["components"]
        self.levels_ = arrays["levels"]
        parents = arrays.get("parents")
        self.parents_ = find_parents(self.components_, self.levels_) if parents is None else parents
        self.topic_labels_: dict[int, str] = {}
        self._seeds = Seeds.from_arrays(arrays)
        self.missing_seed_words_ = self._seeds.missing_words
        self._default_names: list[str] | None = None
        self._restore_topic_edits(arrays)

    def _restore_topic_edits(self, arrays: dict[str, NDArray]) -> None:
        names, hidden = json.loads(arrays[_TOPIC_EDITS].tobytes()) if _TOPIC_EDITS in arrays else ({}, [])
        self._user_names = {int(topic): name for topic, name in names.items()}
        self.hidden_topics_ = np.isin(np.arange(len(self.levels_)), hidden)

    def _make_seed_matcher(self, corpus: Corpus) -> SeedMatcher | None:
        """Return None unless the model has the parameter `seed_words`, with an entry."""
        seed_words = getattr(self, "seed_words", None)
        tokenizer = self.effective_tokenizer
        return SeedMatcher(seed_words, tokenizer, corpus.has_plain_terms(tokenizer)) if seed_words else None

    def prepare_corpus(self, corpus: Corpus) -> None:
        super().prepare_corpus(corpus)
        if matcher := self._make_seed_matcher(corpus):
            matcher.read_patterns()

    def _fit_words(self, corpus: Corpus, words: list[str]) -> None:
        matcher = self._make_seed_matcher(corpus)
        if matcher and not isinstance(self.vocabulary, Collection):
            words = matcher.extend_vocabulary(words, corpus)
        super()._fit_words(corpus, words)

    def _match_seeds(self, corpus: Corpus, counts: sparse.csr_array) -> Seeds:
        """Match `seed_words` to `words_`. A fit ties the first topics of its finest level to the result."""
        matcher = self._make_seed_matcher(corpus)
        seeds = matcher.match_terms(self.words_, counts) if matcher else Seeds()
        if seeds.missing_words:
            warnings.warn(
                f"{self.name} ignores the seed words {', '.join(map(repr, seeds.missing_words))}, which "
                "match no term of the vocabulary. A topic with no other seed word is not seeded.",
                stacklevel=2,
            )
        return seeds

    def get_seeded_topics(self) -> dict[str, int]:
        """Return the feature column of each key of `seed_words` that has a term in the vocabulary.

        A seed matches its term and the phrases that contain it, or with `plain_words` each of its words. One
        that was not learned as a term is added if 3 training patients use it, unless the vocabulary is fixed.
        The topic's other terms must be at least twice as frequent in the training documents that have a seed.
        The finest level needs more topics than there are keys.

        A seed is displayed only if 11 patients use it, and a key names its topic only if one of its seeds can
        be displayed. A saved model's settings list every seed.
        """
        return {name: column for column, name in enumerate(self._seeds.columns, self.levels_.argmax().item())}

    def _count_training_words(self, corpus: Corpus) -> sparse.csr_array:
        counts = self.count_words(corpus)
        if not counts.nnz:
            raise InputError("No training text has a word of the vocabulary.")
        return counts

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Return the feature names: "topic_0", "topic_1" and so on. `input_features` is ignored."""
        return np.array([f"topic_{column}" for column in range(len(self.levels_))], dtype=object)

    def find_used_topics(self) -> NDArray[np.bool_]:
        """Mark the topics that were assigned any word in training."""
        return find_supported_words(self.components_).any(axis=1)

    def find_visible_parents(self) -> NDArray[np.int64]:
        """Return each topic's nearest ancestor that is not hidden, or -1."""
        parents = self.parents_.copy()
        while (is_hidden := (parents >= 0) & self.hidden_topics_[parents]).any():
            parents[is_hidden] = self.parents_[parents[is_hidden]]
        return parents

    def get_labeled_feature_names(self) -> list[str]:
        """Return the feature names, with a topic's label in brackets, or "unused" if it has no words."""
        unused_topics = np.flatnonzero(~self.find_used_topics()).tolist()
        labels = dict.fromkeys(unused_topics, "unused") | self.topic_labels_
        names = enumerate(self.get_feature_names_out())
        return [f"{name} ({labels[column]})" if column in labels else name for column, name in names]

    def get_topic_names(self, allowed: NDArray[np.bool_] | None = None) -> list[str]:
        """Return each topic's short name: the one in the names file, or else its default name.

        Parameters
        ----------
        allowed : boolean ndarray of shape (words,), optional
            A mask of the `words_` that a default name may contain. By default, `displayable_words_`.

        Returns
        -------
        list of str
            One name per feature column. A default name is the topic's label or seed name, or else up to three
            of its top terms. It is the feature name if the topic has no term to show.

        Examples
        --------
        >>> from clinical_topics import LDA
        >>> sorted(LDA(2).fit(["cough", "stent"] * 20).get_topic_names())
        ['cough', 'stent']
        """
        default_names = self.get_default_topic_names(allowed)
        return [self._user_names.get(topic, name) for topic, name in enumerate(default_names)]

    def get_default_topic_names(self, allowed: NDArray[np.bool_] | None = None) -> list[str]:
        """Return `get_topic_names(allowed)` as it is without a names file."""
        check_is_fitted(self)
        if allowed is not None:
            return compose_default_names(self, allowed, self._seeds)
        if self._default_names is None:
            displayable = self.displayable_words_
            allowed = np.zeros(len(self.words_), bool) if displayable is None else displayable
            self._default_names = compose_default_names(self, allowed, self._seeds)
        return list(self._default_names)

    def set_topic_names(self, names: "TableInput") -> Self:
        """Rename and hide topics as a names file says. `save` keeps the result, and `fit` discards it.

        Parameters
        ----------
        names : path or DataFrame
            An edited result of `write_topic_names`. One for another fit raises an InputError.

        Returns
        -------
        self

        Examples
        --------
        >>> import polars as pl
        >>> from clinical_topics import LDA, write_topic_names
        >>> model = LDA(2).fit(["cough", "stent"] * 20)
        >>> names = pl.read_csv(write_topic_names(model, "topic-names.csv"))
        >>> names = names.with_columns(pl.col("name").replace("stent", "Coronary disease"))
        >>> sorted(model.set_topic_names(names).get_topic_names())
        ['Coronary disease', 'cough']
        """
        from clinical_topics.topics.names_file import NamesFile

        check_is_fitted(self)
        NamesFile.read(names).apply_to([self])
        return self

    def store_topic_edits(self, names: Mapping[int, str], hidden_topics: Sequence[int]) -> None:
        """Replace the user's `names` and `hidden_topics`, by feature column, in `arrays_`."""
        content = json.dumps([names, hidden_topics]).encode()
        self.arrays_ = self.arrays_ | {_TOPIC_EDITS: np.frombuffer(content, np.uint8)}
        self._restore_topic_edits(self.arrays_)

    def select_top_word_indices(
        self, n: int, allowed: NDArray[np.bool_] | None, pool: int | None = WORD_POOL_SIZE
    ) -> list[NDArray[np.intp]]:
        """Return `top_words(n, allowed, pool)` as indices into `words_`."""
        is_format_1 = self.displayable_words_ is None  # Its recorded word lists must not change.
        parents = None if is_format_1 or pool == 0 else self.parents_
        return select_top_words(self.components_, self.levels_, n, pool, allowed, parents)

    def top_words(
        self, n: int = 10, allowed: NDArray[np.bool_] | None = None, pool: int | None = WORD_POOL_SIZE
    ) -> list[list[str]]:
        """List each topic's most specific words.

        By default these may include words that only 3 patients use. `get_topic_info` omits rare words.
        Unless `pool` is 0, at most four of a child's first eight words are among its parent's first eight.

        Parameters
        ----------
        n : int, default=10
            The maximum number of words per topic.
        allowed : boolean ndarray of shape (words,), optional
            A mask over `words_` of the words that may be listed, such as `displayable_words_`.
        pool : int or None, default=30
            The number of most probable words that are re-ranked by their specificity within the level. 0
            ranks by probability alone, and None re-ranks the whole vocabulary.

        Returns
        -------
        list of list of str
            One list per feature column. It is shorter than `n` if the topic was assigned fewer words.

        Examples
        --------
        >>> from clinical_topics import LDA
        >>> texts = ["chest chest pain", "cough cough wheeze"] * 20
        >>> model = LDA(2).fit(texts)
        >>> sorted(model.top_words(1))
        [['chest'], ['cough']]
        """
        top_columns = self.select_top_word_indices(n, allowed, pool)
        return [self.effective_tokenizer.format_terms([self.words_[i] for i in row]) for row in top_columns]

    def get_topic_info(self, n: int = 10, *, include_hidden: bool = False) -> "pl.DataFrame":
        """Describe the topics in a table. Only words that at least 11 training patients use are shown.

        Parameters
        ----------
        n : int, default=10
            The maximum number of words per topic.
        include_hidden : bool, default=False
            Whether to list the topics that a names file hides.

        Returns
        -------
        polars.DataFrame
            One row per topic, in order, with the columns `topic` (the feature name), `name`, `level` (0 is
            the coarsest), `parent` (the nearest listed ancestor, or null), `label` (null unless the topic
            stands for a label) and `words` (a list, ordered as by `top_words`).

        Examples
        --------
        >>> from clinical_topics import LDA
        >>> texts = ["chest chest pain", "cough cough wheeze"] * 20
        >>> model = LDA(2).fit(texts)
        >>> model.get_topic_info(1).sort(by="words")["words"].to_list()
        [['chest'], ['cough']]
        """
        import polars as pl

        check_is_fitted(self)
        if not is_integer(n):
            raise InputError(f"n must be an integer of at least 1, not {n!r}.")
        if self.displayable_words_ is None:
            logger.warning(
                f"This format 1 model does not record which words {MIN_PATIENTS} patients use, so rarer "
                "words may be shown. To hide them, fit it again."
            )
        elif not self.displayable_words_.any():
            logger.warning(f"No word is used by {MIN_PATIENTS} training patients, so none is shown.")
        names = self.get_feature_names_out().tolist()
        parents = self.parents_ if include_hidden else self.find_visible_parents()
        columns = {
            "topic": names,
            "name": self.get_topic_names(),
            "level": self.levels_,
            "parent": [names[parent] if parent >= 0 else None for parent in parents],
            "label": [self.topic_labels_.get(column) for column in range(len(names))],
            "words": self.top_words(n, self.displayable_words_),
        }
        nullable_types = {"parent": pl.String(), "label": pl.String(), "words": pl.List(pl.String)}
        return pl.DataFrame(columns, schema_overrides=nullable_types).filter(
            include_hidden | ~self.hidden_topics_
        )

    def plot_tree(self, branches: Sequence[str] = ()) -> "NotebookFigure":
        """Draw the topic tree. Only words that at least 11 training patients use are shown.

        Parameters
        ----------
        branches : sequence of str, optional
            Draw only these topics, such as "topic_3", and those below them.

        Returns
        -------
        NotebookFigure
            A Matplotlib figure that displays itself in a notebook.

        Examples
        --------
        >>> from clinical_topics import LDA
        >>> figure = LDA(2).fit(["chest pain", "cough wheeze"] * 20).plot_tree()
        """
        from clinical_topics.topics.tree_plot import plot_topic_tree

        check_is_fitted(self)
        return plot_topic_tree(self, branches)


def parse_level_sizes(model: Any) -> list[int]:
    """Convert `model.topics`, an integer or increasing integers, to a list. Reject any other value."""
    sizes = list(model.topics) if isinstance(model.topics, Iterable) else [model.topics]
    is_increasing = bool(sizes) and all(map(is_integer, sizes)) and all(a < b for a, b in pairwise(sizes))
    expected = f"increasing integers up to {MAX_TOPICS_PER_LEVEL:,}, such as 16,32,64"
    require_parameter(is_increasing and sizes[-1] <= MAX_TOPICS_PER_LEVEL, model, "topics", expected)
    return sizes


def parse_rooted_level_sizes(model: Any) -> list[int]:
    """Prepend a root level. An integer `topics` is the leaf count, under a quarter as many inner nodes."""
    sizes = parse_level_sizes(model)
    return [1, *sizes] if isinstance(model.topics, Iterable) else [1, -(-sizes[0] // 4), *sizes]
