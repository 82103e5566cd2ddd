"""The `config` argument of API functions, and the options that override it for their unfitted models."""

import logging
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from clinical_topics.api.inputs import InputReader, PathInput
from clinical_topics.config import Config, make_classifier, read_config, validate_setting_names
from clinical_topics.errors import InputError
from clinical_topics.estimators.base import BaseTextEstimator

logger = logging.getLogger(__name__)


def load_config(config: Config | PathInput | None) -> Config:
    """Return `config`, read from its file if it is a path."""
    if config is None or isinstance(config, str | PathLike):
        return read_config(config)
    if not isinstance(config, Config):
        raise InputError(f"config must be a Config or the path of a TOML file, not {type(config).__name__}.")
    for name in config.models:
        validate_setting_names(name, config)
    return config


def resolve_config(
    config: Config | PathInput | None,
    models: Iterable[Any],
    reader: InputReader,
    *,
    device: str | None,
    terminology: PathInput | None,
    head: str | None = None,
) -> Config:
    """Return `config` with the options that override it for `models`."""
    models = list(models)
    config = load_config(config)
    if head and models and not any(_accepts_head(model, config) for model in models):
        raise InputError("Each of these models has a head of its own. Leave out --head.")
    for model in models:
        _log_ignored_inputs(model, config)
    terminology_path = None if terminology is None else Path(terminology)
    return config.with_flags(
        models, device=device, terminology=terminology_path, head=head, mentions=reader.mentions
    )


def _accepts_head(model: Any, config: Config) -> bool:
    """Return whether `model` is a featurizer, or a scikit-learn pipeline that only transforms."""
    if isinstance(model, str | BaseTextEstimator):
        return not config.has_own_head(model)
    return make_classifier(model, config, 0).get_model_tags().uses_head


def _log_ignored_inputs(model: Any, config: Config) -> None:
    """Warn if the fitted state of `model`, or the [text] settings of `config`, will have no effect."""
    if isinstance(model, BaseTextEstimator):
        if model.__sklearn_is_fitted__():
            logger.warning(
                f"{model.name} is already fitted, but only its parameters are used: a copy is fitted again."
            )
        has_own_tokenizer = any(part.tokenizer is not None for part in model.get_components().values())
    else:
        has_own_tokenizer = not isinstance(model, str)
    if has_own_tokenizer and (config.text.exclude or config.text.lemmatize):
        logger.warning(
            f"{type(model).__name__} has a tokenizer of its own, so the config's `exclude` and `lemmatize` "
            "do not apply to it."
        )
