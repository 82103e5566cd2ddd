"""Models by name. A model's module is imported only when that model is requested."""

import inspect
import re
from pkgutil import resolve_name
from typing import Any

from clinical_topics.errors import InputError

FEATURIZERS = {
    "hddm": "clinical_topics.topics.hddm.model:HDDM",
    "hddm-guided": "clinical_topics.topics.hddm.guided:GuidedHDDM",
    "lda": "clinical_topics.topics.gibbs.lda:LDA",
    "etm": "clinical_topics.topics.variational.etm:ETM",
    "gsm": "clinical_topics.topics.variational.gsm:GSM",
    "hlda": "clinical_topics.topics.gibbs.hlda:HLDA",
    "tsntm": "clinical_topics.topics.variational.tsntm:TSNTM",
    "sawetm": "clinical_topics.topics.variational.sawetm:SawETM",
    "hntm": "clinical_topics.topics.variational.hntm:HNTM",
    "whai": "clinical_topics.topics.variational.whai:WHAI",
    "lda-rnet": "clinical_topics.topics.clustering.rnet:LDARNet",
    "bertopic": "clinical_topics.topics.clustering.bertopic:BERTopic",
    "bertopic-rnet": "clinical_topics.topics.clustering.rnet:BERTopicRNet",
    "tfidf": "clinical_topics.estimators.tfidf:TFIDF",
}
# Models that predict without a head.
CLASSIFIERS = {
    "nblr": "clinical_topics.classifiers.nblr:NBLR",
    "bilstm": "clinical_topics.classifiers.bilstm:BiLSTM",
    "hbert": "clinical_topics.classifiers.hbert:HBERT",
    "stack": "clinical_topics.classifiers.stack:Stack",
}
TEXT_CLASSIFIER_PATH = "clinical_topics.classifiers.text_classifier:TextClassifier"
UMLS_SUFFIX = "+umls"  # Selects the same model on text whose mentions are mapped to concepts.
ENTRY_POINT_GROUP = "clinical_topics.models"

_BUILT_IN_MODELS = FEATURIZERS | CLASSIFIERS
_registered_classes: dict[str, Any] = {}


def register_model(name: str, cls: Any) -> None:
    """Make a third-party model available by name to `evaluate`, `train_classifier`, `load` and the others.

    To reach the command line too, declare `name = "module:Class"` in your package's entry-point group
    `clinical_topics.models`.

    Parameters
    ----------
    name : str
        The name in reports and saved models. It becomes `cls.name`, and replaces an earlier registration.
    cls : type
        A subclass of `Featurizer`, `TopicModel` or `Classifier`.

    Notes
    -----
    The constructor's parameters must be JSON values or paths. Those named `tokenizer`, `vocabulary`, `device`
    and `random_state` are set as for the built-in models. `model` and a featurizer's `head` are reserved.

    `_fit(training, validation)` returns a dict of numeric arrays. Each set has a `corpus`, and `labels`: a
    matrix of 1, 0 and NaN (unknown). A featurizer's `validation` may be None, and it can rely on `labels`
    only with the tag `supervised`. Each base class lists its other required methods. These are optional:

    - `get_model_tags` declares `ModelTags`. A model that reads `corpus.texts` needs `requires_texts`. A list
      of numbers is a grid, unless the parameter's default is a tuple or `sequence_parameters` names it.
    - `validate_parameters` raises an `InputError` before any fit starts.
    - `prepare_corpus(corpus)` computes a view of the texts once for all splits.
    - `_restore_state(arrays)` builds objects from the arrays, after both fitting and loading.
    - `_select_vocabulary(corpus)` gives a `Classifier` a word list, for `count_words`.

    A study refits the model if the classes, functions or global variables that it refers to have changed, or
    the .py files of their packages. A saved model records only `name`, so `load` never imports a module that
    a file names.

    Examples
    --------
    >>> from clinical_topics import TFIDF
    >>> class WordPresence(TFIDF):
    ...     def _transform(self, corpus):
    ...         return self.count_words(corpus).sign()
    >>> register_model("word-presence", WordPresence)
    >>> get_model_class("word-presence") is WordPresence
    True
    """
    from clinical_topics.estimators.base import BaseTextEstimator

    validate_new_model_name(name)
    if not (isinstance(cls, type) and issubclass(cls, BaseTextEstimator)):
        raise InputError(f"cls must be a subclass of Featurizer, TopicModel or Classifier for '{name}'.")
    if f"{cls.__module__}:{cls.__name__}" in _BUILT_IN_MODELS.values():
        raise InputError(f"{cls.__name__} is already the model '{cls.name}'. Register a subclass of it.")
    if inspect.isabstract(cls):
        raise InputError(f"{cls.__name__} must implement {', '.join(sorted(cls.__abstractmethods__))}.")
    reserved_parameters = {"model", "head"} if cls.kind == "model" else {"model"}
    if conflicts := reserved_parameters & inspect.signature(cls).parameters.keys():
        raise InputError(f"Rename the parameter '{min(conflicts)}' of {cls.__name__}: it is reserved.")
    cls.name = name
    _registered_classes[name] = cls


def validate_new_model_name(name: str) -> None:
    """Raise an InputError unless `name` is free, and valid in a file name and in --models."""
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*", name):
        raise InputError(f"A model name must consist of letters, digits, '.', '_' and '-', not {name!r}.")
    if name in _BUILT_IN_MODELS:
        raise InputError(f"'{name}' is a built-in model. Choose another name.")


def get_model_class(name: str) -> Any:
    """Return the class of the built-in, registered or installed model `name`, ignoring +umls."""
    base_name = name.removesuffix(UMLS_SUFFIX)
    if base_name in _BUILT_IN_MODELS:
        return resolve_name(_BUILT_IN_MODELS[base_name])
    if base_name not in _registered_classes:
        from importlib.metadata import entry_points

        installed = entry_points(group=ENTRY_POINT_GROUP)
        if base_name not in installed.names:
            names = dict.fromkeys([*_BUILT_IN_MODELS, *_registered_classes, *sorted(installed.names)])
            raise InputError(
                f"There is no model '{name}'. The models are {', '.join(names)}; each also takes "
                f"{UMLS_SUFFIX}. For a third-party model, install its package or call register_model."
            )
        register_model(base_name, installed[base_name].load())
    return _registered_classes[base_name]


def get_featurizer_class(name: str) -> Any:
    model_class = get_model_class(name)
    if model_class.kind != "model":
        raise InputError(f"{name} gives predictions, not features. Use `train` or `evaluate`.")
    return model_class
