"""The fitted `model` argument of API functions. Unlike `api.models`, this imports no classifier or head."""

from os import PathLike
from typing import Any

from clinical_topics.api.inputs import PathInput
from clinical_topics.errors import InputError
from clinical_topics.estimators.base import BaseTextEstimator
from clinical_topics.estimators.loading import load
from clinical_topics.topics import TopicModel


def resolve_fitted_model(model: BaseTextEstimator | PathInput, kind: str, **load_options: Any) -> Any:
    """Return `model` if it is a fitted estimator of this `kind`, or load it from its directory."""
    if isinstance(model, str | PathLike):
        return load(model, kind=kind, **load_options)
    if not isinstance(model, BaseTextEstimator) or model.kind != kind or not model.__sklearn_is_fitted__():
        function = "fit_featurizer" if kind == "model" else "train_classifier"
        raise InputError(f"{kind} must be a result of {function}, or the directory that one was saved in.")
    if names := [name for name, value in load_options.items() if value is not None]:
        method = "set_topic_names" if names[0] == "names" else "load"
        raise InputError(
            f"{names[0]} applies to a saved {kind}. Pass its directory, or pass this to {method}."
        )
    return model


def resolve_topic_model(model: TopicModel | PathInput, **load_options: Any) -> TopicModel:
    """Return `resolve_fitted_model`'s result, which must have topics."""
    featurizer = resolve_fitted_model(model, "model", **load_options)
    if not isinstance(featurizer, TopicModel):
        raise InputError(f"The model is {featurizer.name}, which has no topics. Fit hddm or lda.")
    return featurizer
