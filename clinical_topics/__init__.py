"""Topic features and per-diagnosis AUC reports from clinical notes."""

from pkgutil import resolve_name
from typing import Any

from clinical_topics.errors import ClinicalTopicsError, InputError, TrainingError
from clinical_topics.estimators.loading import load
from clinical_topics.estimators.registry import CLASSIFIERS, FEATURIZERS, TEXT_CLASSIFIER_PATH, register_model

__version__ = "0.2.0"

_EXPORTS_BY_MODULE = {
    "api.comparison": ["compare"],
    "api.concepts": ["write_concepts"],
    "api.demo": ["run_demo"],
    "api.evaluation": ["evaluate"],
    "api.explanations": ["write_explanations"],
    "api.exploration": ["write_topics"],
    "api.features": ["write_features"],
    "api.predictions": ["write_predictions"],
    "api.topic_review": ["score_rating_sheets", "write_rating_sheet", "write_topic_names"],
    "api.training": ["fit_featurizer", "train_classifier"],
    "api.window_arrays": ["read_window_array"],
    "classifiers": ["Classifier", "GridSearchClassifier"],
    "cohort": ["build_cohort"],
    "config": ["Config"],
    "data": ["Dataset", "read_dataset"],
    "estimators.featurizer": ["Featurizer"],
    "estimators.tags": ["ModelTags"],
    "model_selection": ["PredefinedSplit", "RepeatedGroupSplit", "Split", "SplitData", "Splitter"],
    "report": ["StudyReport"],
    "synthetic": ["write_database"],
    "text": ["Corpus", "Tokenizer"],
    "text.concepts": ["Mentions", "Terminology"],
    "text.sentence_table": ["split_sentences"],
    "topics": ["TopicModel"],
}
_MODEL_PATHS = (*FEATURIZERS.values(), *CLASSIFIERS.values(), TEXT_CLASSIFIER_PATH)
_LAZY_EXPORTS = {
    **{name: f"{__name__}.{module}:{name}" for module, names in _EXPORTS_BY_MODULE.items() for name in names},
    **{path.partition(":")[2]: path for path in _MODEL_PATHS},
}
__all__ = ["ClinicalTopicsError", "InputError", "TrainingError", "load", "register_model"]
__all__ += _LAZY_EXPORTS


def __getattr__(name: str) -> Any:
    """Import an export on first use, so that `import clinical_topics` loads no large library."""
    if name not in _LAZY_EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(_LAZY_EXPORTS[name])


def __dir__() -> list[str]:
    return sorted(__all__)
