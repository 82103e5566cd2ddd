"""The base class of featurizers and classifiers: parameters, fitted state and serialization."""

import hashlib
import html
import json
from abc import ABC
from collections.abc import Collection
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from clinical_topics.errors import InputError
from clinical_topics.estimators.display import format_value, get_parameter_defaults
from clinical_topics.estimators.encoder_source import EncoderSource
from clinical_topics.estimators.fingerprint import hash_object
from clinical_topics.estimators.grid import find_grid_parameters
from clinical_topics.estimators.tags import ModelTags
from clinical_topics.estimators.word_vector_source import WordVectorSource
from clinical_topics.storage import stage_directory, write_manifest
from clinical_topics.storage.manifest import MODEL_ARRAYS_FILE
from clinical_topics.storage.migrations import pop_format_1_record
from clinical_topics.storage.training_record import read_training_record, write_training_record
from clinical_topics.text import Corpus, Texts, Tokenizer, as_corpus
from clinical_topics.text.term_counter import SentenceCounts, TermCounter
from clinical_topics.text.vocabulary import learn_boilerplate

if TYPE_CHECKING:
    import torch

type Arrays = dict[str, NDArray]

_WORDS_FILE = "words.json"
_BOILERPLATE = "boilerplate"
_TOKENIZER_SETTINGS = (
    "lemmatize",
    "plain_words",
    "language",
    "sections",
    "drop_sections",
    "disable",
    "linker_version",
)
_FORMAT_1_TOKENIZER_SETTINGS = {"plain_words": True, "linker_version": 1}  # Format 1 did not store these.
_DERIVED_SETTINGS = {"tokenizer", "encoder_hash", "encoder_commit_hash", "vectors_hash"}


class BaseTextEstimator(BaseEstimator, ABC):
    """A scikit-learn estimator on texts, whose fitted state is a word list and named arrays.

    Subclass `Featurizer`, `TopicModel` or `Classifier`. A constructor only stores its parameters.

    Attributes
    ----------
    words_ : list of str
        The vocabulary, in column order. `vocabulary_` maps each word to its column.
    arrays_ : dict of str to ndarray
        The learned arrays.
    fitted_on_ : dict
        Aggregate counts of the training data.
    provenance_ : dict
        `input` and `synthetic`, if a command or its Python function fitted the model.
    training_record_ : dict of str to ndarray
        Hashes that identify the training data. They are saved under restricted/.
    """

    name: ClassVar[str]
    kind: ClassVar[str]  # The manifest's "kind".
    tokenizer: Tokenizer | None = None
    is_loaded = False
    _boilerplate: NDArray[np.uint64] = np.empty(0, np.uint64)
    # scikit-learn's pipeline diagram would display the vocabulary through these. Unreadable ones are skipped.
    _get_params_html = _get_fitted_attr_html = property()

    def __init_subclass__(cls, **options: Any) -> None:
        """Name a subclass after itself, so that it is never saved and then loaded as its parent class."""
        super().__init_subclass__(**options)
        if "name" not in vars(cls) and isinstance(getattr(cls, "name", ""), str):
            cls.name = cls.__name__

    @property
    def effective_tokenizer(self) -> Tokenizer:
        return self.tokenizer or Tokenizer()

    @property
    def fit_device(self) -> "torch.device | None":
        """The device that training runs on, or None for a model that torch does not train."""
        return None

    def get_model_tags(self) -> ModelTags:
        """Return the model's `ModelTags`. An override calls `dataclasses.replace` on its parent's."""
        return ModelTags()

    def validate_parameters(self) -> None:
        """Raise an InputError for an invalid parameter. An override must call this method."""
        for source in self._list_input_sources():
            source.validate_parameters()

    def prepare_corpus(self, corpus: Corpus) -> None:
        """Cache the views of `corpus` that the model reads. A study's workers receive these, not texts."""
        corpus.prepare_terms(self.effective_tokenizer)
        if self.get_model_tags().requires_encoder:
            EncoderSource(self).prepare_corpus(corpus)

    def _list_input_sources(self) -> list[EncoderSource | WordVectorSource]:
        tags = self.get_model_tags()
        sources: list[EncoderSource | WordVectorSource] = []
        if tags.uses_word_vectors:
            sources.append(WordVectorSource(self))
        if tags.requires_encoder:
            sources.append(EncoderSource(self))
        return sources

    def get_components(self) -> "dict[str, BaseTextEstimator]":
        """Return this estimator and those nested in its parameters, keyed by their `set_params` prefix."""
        components: dict[str, BaseTextEstimator] = {"": self}
        for name, value in self.get_params(deep=False).items():
            if isinstance(value, BaseTextEstimator):
                components |= {f"{name}__{prefix}": model for prefix, model in value.get_components().items()}
        return components

    def find_grid(self) -> dict[str, list[Any]]:
        """Return the candidate values of each grid parameter, keyed as for `set_params`."""
        return {
            prefix + name: values
            for prefix, component in self.get_components().items()
            for name, values in find_grid_parameters(component).items()
        }

    def reject_grid(self) -> None:
        """Raise an InputError if any parameter is a grid."""
        for key, values in self.find_grid().items():
            raise InputError(
                f"{self.name}: {key.rpartition('__')[2]} must be one value, not {format_value(values)}. A "
                "list is a grid, which only `evaluate`, `train` and GridSearchClassifier search, because "
                "the choice needs validation labels."
            )

    def clone_with_seed(self, seed: int | None) -> Self:
        """Return an unfitted copy in which every `random_state`, nested ones included, is `seed`."""
        keys = [key for key in self.get_params() if key.rpartition("__")[2] == "random_state"]
        return clone(self).set_params(**dict.fromkeys(keys, seed))

    def set_encoder(self, encoder: str) -> None:
        """Make a fitted model read its vectors from `encoder`."""
        self.set_params(encoder=encoder)

    def get_settings(self) -> dict[str, Any]:
        """Return the parameters as JSON values, with a hash of each file that they name."""
        settings = self.get_params(deep=False) | {"tokenizer": _describe_tokenizer(self.effective_tokenizer)}
        for source in self._list_input_sources():
            settings |= source.get_hashes()
        return convert_to_json(settings)

    def get_shareable_settings(self) -> dict[str, Any]:
        """Return `get_settings()` without the hashes that would confirm a guessed name or mentions file."""
        settings = self.get_settings()
        tokenizer = settings.get("tokenizer", {})
        tokenizer.pop("exclude_hash", None)
        tokenizer.get("mentions", {}).pop("hash", None)
        return settings

    def get_fingerprint(self) -> dict[str, Any]:
        """Return JSON for cache keys, which changes with the parameters, their files and third-party code."""
        classes = [type(component) for component in self.get_components().values()]
        return {"settings": self.get_settings(), "classes": hash_object(classes)}

    def _start_fit(self) -> None:
        """Validate the parameters and discard the previous fit."""
        self.reject_grid()
        self.validate_parameters()
        self.__dict__.pop("arrays_", None)
        self.is_loaded = False
        self.provenance_: dict[str, Any] = {}
        self.fitted_on_: dict[str, Any] = {}
        self.training_record_: Arrays = {}

    def _restore_state(self, arrays: Arrays) -> None:
        """Derive attributes from `arrays`. Both fitting and loading call this, so they cannot differ."""

    def set_fitted_state(self, words: list[str], arrays: Arrays) -> Self:
        """Make this model a fitted one with the given `words_` and `arrays_`, and return it."""
        arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        self._set_words(words)
        self._boilerplate = arrays.pop(_BOILERPLATE, self._boilerplate)
        self._restore_state(arrays)
        self.arrays_: Arrays = arrays | ({_BOILERPLATE: self._boilerplate} if len(self._boilerplate) else {})
        return self

    def _fit_words(self, corpus: Corpus, words: list[str]) -> None:
        """Set `words_`, and learn from the training `corpus` which sentences are not counted."""
        self._set_words(words)
        if words:
            self._boilerplate = learn_boilerplate(corpus, self.effective_tokenizer)

    def _set_words(self, words: list[str]) -> None:
        self.words_ = words
        self.vocabulary_ = {word: column for column, word in enumerate(words)}

    @property
    def term_counter_(self) -> TermCounter:
        """The `TermCounter` that reads texts as the fitted model does."""
        return TermCounter(self.effective_tokenizer, self.words_, self._boilerplate)

    def count_words(self, X: Texts) -> sparse.csr_array:
        """Return the count of each of `words_` (columns) in each text of `X` (rows)."""
        return self.term_counter_.count_terms(as_corpus(X))

    def count_words_by_sentence(self, X: Texts) -> SentenceCounts:
        """Count `words_` in each sentence of `X`. Repeated and template sentences are omitted.

        Parameters
        ----------
        X : iterable of str or Corpus
            The texts.

        Returns
        -------
        SentenceCounts
            `matrix` has a row per sentence, `offsets` each text's first row, and `spans` the characters.

        Examples
        --------
        >>> from clinical_topics import TFIDF
        >>> counts = TFIDF().fit(["Cough. No fever."] * 3).count_words_by_sentence(["No fever. Cough."])
        >>> counts.matrix.toarray().tolist(), counts.spans.tolist()
        ([[0.0, 1.0], [1.0, 0.0]], [[0, 9], [10, 16]])
        """
        return self.term_counter_.count_terms_by_sentence(as_corpus(X))

    def check_serializable(self) -> None:
        """Raise an InputError if `save` cannot write this type of model, fitted or not."""

    def save(self, directory: str | PathLike[str], **metadata: Any) -> None:
        """Write the parameters, vocabulary, arrays and provenance as JSON and safetensors.

        Parameters
        ----------
        directory : str or path
            A new directory, or one that holds an earlier model of the same kind. `load` reads it.
        **metadata
            Additional manifest entries.

        Notes
        -----
        manifest.json has the format version, settings, package versions and each file's hash. Loading fails
        if a file has changed or the format is newer.

        Examples
        --------
        >>> import tempfile
        >>> from clinical_topics import TFIDF, load
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     TFIDF().fit(["dry cough"] * 3).save(f"{directory}/model")
        ...     load(f"{directory}/model").words_
        ['cough', 'dry']
        """
        self.check_serializable()
        check_is_fitted(self)
        with stage_directory(Path(directory), self.kind) as staged_directory:
            self._write_files(staged_directory)
            write_training_record(staged_directory, self.training_record_)
            settings = self.get_shareable_settings()
            entries = {"model": self.name, "settings": settings, "fitted_on": self.fitted_on_}
            write_manifest(staged_directory, self.kind, **entries | self.provenance_ | metadata)

    @classmethod
    def from_directory(cls, directory: Path, manifest: dict[str, Any], terminology: Any = None) -> Self:
        """Load a model of this class from `directory`, whose verified manifest is `manifest`."""
        model = cls._from_settings(manifest["settings"], terminology)
        model.fitted_on_ = manifest["fitted_on"]
        model.provenance_ = {key: manifest[key] for key in ("input", "synthetic") if key in manifest}
        model._read_files(directory, terminology)
        model.is_loaded = True
        return model

    @classmethod
    def _from_settings(cls, settings: dict[str, Any], terminology: Any) -> Self:
        """Construct an unfitted model. `device` is omitted, because this machine may not have it."""
        saved = _FORMAT_1_TOKENIZER_SETTINGS | settings["tokenizer"]
        tokenizer = Tokenizer(
            **{key: saved[key] for key in _TOKENIZER_SETTINGS if key in saved}, terminology=terminology
        )
        parameters = settings | {"tokenizer": tokenizer}
        omitted_keys = {"device"} | (_DERIVED_SETTINGS - get_parameter_defaults(cls).keys())
        return cls(**{key: value for key, value in parameters.items() if key not in omitted_keys})

    def _write_files(self, directory: Path) -> None:
        (directory / MODEL_ARRAYS_FILE).write_bytes(save(self.arrays_))
        (directory / _WORDS_FILE).write_text(json.dumps(self.words_), encoding="utf-8")

    def _read_files(self, directory: Path, terminology: Any) -> None:
        arrays = load_file(directory / MODEL_ARRAYS_FILE)
        self.training_record_ = pop_format_1_record(arrays) or read_training_record(directory)
        self.set_fitted_state(json.loads((directory / _WORDS_FILE).read_bytes()), arrays)

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return format_value(self)

    def _repr_html_(self) -> str:
        status = "Fitted" if self.__sklearn_is_fitted__() else "Not fitted"
        if self.__sklearn_is_fitted__() and self.provenance_.get("synthetic"):
            status += " on synthetic data"
        return f"<div><code>{html.escape(repr(self))}</code><br>{status}.</div>"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "arrays_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags


def _describe_tokenizer(tokenizer: Tokenizer) -> dict[str, Any]:
    """Return `tokenizer` as JSON. Excluded words may be names, so only their hash is included."""
    settings: dict[str, Any] = {key: getattr(tokenizer, key) for key in _TOKENIZER_SETTINGS}
    for key, source in {"terminology": tokenizer.dictionary, "mentions": tokenizer.mentions}.items():
        if source:
            settings[key] = {"hash": source.hash, "semantic_types": source.semantic_types}
    if tokenizer.exclude:
        settings["exclude_hash"] = hashlib.sha256("\n".join(sorted(tokenizer.exclude)).encode()).hexdigest()
    return settings


def convert_to_json(parameters: dict[str, Any]) -> dict[str, Any]:
    """Replace the NumPy values, paths and collections in `parameters` by their JSON equivalents."""

    def convert_value(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, Path):
            return str(value)
        if isinstance(value, Collection):
            return sorted(value) if isinstance(value, set | frozenset) else list(value)
        raise InputError(f"Model parameters must be JSON values or paths, not {format_value(value)}.")

    return json.loads(json.dumps(parameters, default=convert_value))
