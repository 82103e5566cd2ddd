"""Resolve the `models` argument of a study into classifiers. No other module interprets model names."""

from collections.abc import Mapping
from dataclasses import dataclass

from clinical_topics.classifiers.base import Classifier
from clinical_topics.classifiers.tabular import TabularClassifier
from clinical_topics.config import Config, make_classifier
from clinical_topics.errors import InputError
from clinical_topics.estimators.registry import UMLS_SUFFIX
from clinical_topics.study.classification.reference_models import REFERENCE_MODEL_TITLES
from clinical_topics.study.plan import Model, Models, index_models_by_name

PAPER_MODELS = ("lda", "hlda", f"bertopic{UMLS_SUFFIX}", "bilstm", "hbert", "hddm")
FEATURES = "features"
FEATURES_SUFFIX = f"+{FEATURES}"
_PAPER = "paper"


@dataclass(frozen=True)
class ClassifierSpec:
    """What a classifier reads: the texts through `text_model`, the study's table `table`, or both."""

    text_model: Model | None
    table: str | None = None

    def make_classifier(self, config: Config) -> Classifier:
        if self.text_model is not None or self.table is None:
            return make_classifier(self.text_model, config, 0, table=self.table)
        classifier = TabularClassifier(self.table, head=config.head)
        classifier.validate_parameters()
        return classifier


def expand_models(models: Models, config: Config, *, has_features: bool = False) -> dict[str, ClassifierSpec]:
    """Return a specification for each name. Features that no model requests join every featurizer."""
    if reserved_names := config.models.keys() & {_PAPER, FEATURES, *REFERENCE_MODEL_TITLES}:
        raise InputError(f"The config defines the model {min(reserved_names)}, a reserved name. Rename it.")
    specs = _parse_models(models)
    tabular_names = [name for name, spec in specs.items() if spec.table]
    if tabular_names and not has_features:
        raise InputError(
            f"{tabular_names[0]} needs a table of your own features. Pass it as --features FILE."
        )
    if tabular_names or not has_features:
        return specs
    added_specs = {FEATURES: ClassifierSpec(None, FEATURES)} | {
        name + FEATURES_SUFFIX: ClassifierSpec(spec.text_model, FEATURES)
        for name, spec in specs.items()
        if not config.has_own_head(spec.text_model)
    }
    if reserved_names := specs.keys() & added_specs.keys():
        raise InputError(
            f"With --features, the study adds a model named {min(reserved_names)}. Rename yours."
        )
    return specs | added_specs


def list_text_models(models: Models) -> list[Model]:
    """List the names and estimators among `models` that read text, with `paper` and `+features` resolved."""
    return [spec.text_model for spec in _parse_models(models).values() if spec.text_model is not None]


def make_classifiers(specs: Mapping[str, ClassifierSpec], config: Config) -> dict[str, Classifier]:
    """Return an unfitted classifier for each of `specs`, after checking its settings and its files."""
    classifiers = {name: spec.make_classifier(config) for name, spec in specs.items()}
    for classifier in classifiers.values():
        classifier.get_settings()  # This hashes the model's files and may download them, so it comes last.
    return classifiers


def check_models(models: Models, config: Config, *, has_features: bool = False) -> None:
    """Raise an InputError for an unknown model, an invalid setting, or a missing encoder or vectors file."""
    make_classifiers(expand_models(models, config, has_features=has_features), config)


def _parse_models(models: Models) -> dict[str, ClassifierSpec]:
    if isinstance(models, list | tuple):
        models = [model for item in models for model in (PAPER_MODELS if item == _PAPER else [item])]
    return {
        name: _parse_model(model)
        for name, model in index_models_by_name(models, REFERENCE_MODEL_TITLES).items()
    }


def _parse_model(model: Model) -> ClassifierSpec:
    if model == FEATURES:
        return ClassifierSpec(None, FEATURES)
    if isinstance(model, str) and model.endswith(FEATURES_SUFFIX):
        return ClassifierSpec(model.removesuffix(FEATURES_SUFFIX), FEATURES)
    return ClassifierSpec(model)
