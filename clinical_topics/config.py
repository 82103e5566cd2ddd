"""The --config file, and the construction of seeded models from names or estimator objects."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clinical_topics.classifiers import Classifier, GridSearchClassifier, TextClassifier
from clinical_topics.errors import InputError
from clinical_topics.estimators.base import BaseTextEstimator
from clinical_topics.estimators.display import format_value, get_parameter_defaults
from clinical_topics.estimators.featurizer import Featurizer
from clinical_topics.estimators.registry import UMLS_SUFFIX, get_model_class, validate_new_model_name
from clinical_topics.storage.toml_files import read_toml
from clinical_topics.text import Tokenizer

if TYPE_CHECKING:
    from clinical_topics.text.concepts import Mentions, Terminology

_PAPER_CONFIG = "paper"


@dataclass(frozen=True)
class TextConfig:
    """The [text] table, which all models share. `terminology` applies to names that end in +umls."""

    lemmatize: bool = False
    exclude: tuple[str, ...] = field(default=(), repr=False)
    plain_words: bool = False
    language: str = "en"
    sections: tuple[str, ...] = ()
    drop_sections: tuple[str, ...] = ()
    disable: tuple[str, ...] = ()
    vocabulary: Any = field(default=None, repr=False)  # Untyped, or pydantic would convert true to 1.
    terminology: Path | None = None
    semantic_types: tuple[str, ...] = ()
    semantic_groups: tuple[str, ...] = ()
    mentions: Any = field(default=None, repr=False)  # `Mentions` of one input, so not a TOML key.

    def make_tokenizer(self, model: str) -> Tokenizer:
        """Return the tokenizer for the registry name `model`."""
        tokenizer = Tokenizer(
            self.lemmatize,
            self.exclude,
            plain_words=self.plain_words,
            language=self.language,
            sections=self.sections,
            drop_sections=self.drop_sections,
            disable=self.disable,
        )
        if not model.endswith(UMLS_SUFFIX):
            return tokenizer
        if self.terminology is None and self.mentions is None:
            raise InputError(
                f"{model} maps words to concepts. Pass a terminology as --terminology, "
                "or another linker's output as --mentions."
            )
        tokenizer = replace(tokenizer, terminology=self.concept_source)
        if tokenizer.dictionary is not None:
            tokenizer.get_excluded_terms()  # Cache the result for the workers, which get no names or aliases.
        return tokenizer

    @cached_property
    def concept_source(self) -> "Terminology | Mentions | None":
        """The filtered `mentions` if there are any, and otherwise the opened `terminology`."""
        from clinical_topics.text.concepts import Terminology

        filters = {"semantic_types": self.semantic_types, "semantic_groups": self.semantic_groups}
        terminology = None if self.terminology is None else Terminology.open(self.terminology, **filters)
        return terminology if self.mentions is None else self.mentions.select_concepts(terminology, **filters)


@dataclass(frozen=True)
class Config:
    """The settings of a config file.

    Parameters
    ----------
    text : TextConfig
        The [text] table. For +umls models it also takes `terminology`, `semantic_types` and
        `semantic_groups`. A relative path in `terminology`, `vectors` or `encoder` starts at the config
        file's directory.
    models : dict
        The [models.NAME] tables of constructor arguments. The key "model" makes NAME a new name for a
        registered model, whose own table it inherits. A new name has letters, digits, ".", "_" and "-".
        `NAME+umls` inherits the table of `NAME`. An estimator object takes no table, but [text] fills its
        `tokenizer` and `vocabulary` if they are None.
    head : str
        The head that is added to every featurizer.
    device : str or None
        The value of --device, which overrides every model's. A file cannot set it.

    Examples
    --------
    >>> config = Config(models={"lda16": {"model": "lda", "topics": 16}})
    >>> make_featurizer("lda16", config, seed=0).topics
    16
    """

    text: TextConfig = field(default_factory=TextConfig)
    models: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)
    head: str = "logistic"
    device: str | None = None

    def resolve_name(self, name: str) -> str:
        """Return the registry name for `name`, such as lda+umls for lda16+umls."""
        base_name = name.removesuffix(UMLS_SUFFIX)
        target = self.models.get(base_name, {}).get("model", base_name)
        return target if name == base_name else target.removesuffix(UMLS_SUFFIX) + UMLS_SUFFIX

    def get_model_settings(self, name: str) -> dict[str, Any]:
        """Merge the tables that apply to `name`. For lda16+umls: lda, lda+umls, lda16, then lda16+umls."""
        settings: dict[str, Any] = {}
        for key in self.resolve_name(name), name:
            settings |= self.models.get(key.removesuffix(UMLS_SUFFIX), {}) | self.models.get(key, {})
        settings.pop("model", None)
        return settings

    def has_own_head(self, model: Any) -> bool:
        """Return whether `model`, a name or an estimator, is anything other than a bare featurizer."""
        model_class = get_model_class(self.resolve_name(model)) if isinstance(model, str) else type(model)
        return not issubclass(model_class, Featurizer)

    def with_settings(self, name: str, settings: dict[str, Any]) -> "Config":
        return replace(self, models=self.models | {name: self.models.get(name, {}) | settings})

    def with_flags(
        self,
        models: Iterable[Any],
        *,
        device: str | None,
        terminology: Path | None,
        head: str | None = None,
        mentions: "Mentions | None" = None,
    ) -> "Config":
        """Return a copy with the command's options, which override the file's, for the given `models`."""
        names = [self.resolve_name(model) for model in models if isinstance(model, str)]
        for flag, value in {"--terminology": terminology, "--mentions": mentions}.items():
            if value and not any(name.endswith(UMLS_SUFFIX) for name in names):
                raise InputError(f"Only a model whose name ends in +umls reads {flag}, as in hddm+umls.")
        terminology = terminology or self.text.terminology
        text = replace(self.text, terminology=terminology, mentions=mentions or self.text.mentions)
        return replace(self, text=text, head=head or self.head, device=device or self.device)


def read_config(path: str | Path | None) -> Config:
    """Read a config file.

    Parameters
    ----------
    path : str, path or None
        A TOML file, "paper" for the papers' settings, or None for the defaults.

    Returns
    -------
    Config

    Examples
    --------
    >>> read_config("paper").head
    'logistic-unscaled'
    """
    if path is None:
        return Config()
    from pydantic import TypeAdapter, ValidationError

    path = _locate_config(Path(path))
    try:
        config = TypeAdapter(Config).validate_python(read_toml(path), extra="forbid")
    except ValidationError as error:
        details = error.errors()[0]
        key = ".".join(map(str, details["loc"][:2]))
        problem = "is not a setting" if "unexpected" in details["type"] else f"is wrong: {details['msg']}"
        text_keys = ", ".join(setting.name for setting in fields(TextConfig) if setting.name != "mentions")
        raise InputError(
            f"{path}: '{key}' {problem}. It takes head, [models.NAME], and [text] with {text_keys}."
        ) from None
    if config.text.mentions is not None:
        raise InputError(f"{path}: 'text.mentions' is not a setting. Pass the file as --mentions.")
    if config.device is not None:
        raise InputError(f"{path}: 'device' is not a top-level setting. Set it under [models.NAME].")
    for name, settings in config.models.items():
        if "model" in settings:
            validate_new_model_name(name)
            if not isinstance(settings["model"], str):
                raise InputError(f"{path}: 'models.{name}.model' must be one model name, such as \"lda\".")
    for name in config.models:
        validate_setting_names(name, config)
    return _resolve_paths(config, path.parent)


def _locate_config(path: Path) -> Path:
    """Return `path` if it is a file or a pipe, else the shipped configuration of that name."""
    if path.exists() and not path.is_dir():
        return path
    if path == Path(_PAPER_CONFIG):
        return Path(str(resources.files("clinical_topics.configs") / f"{_PAPER_CONFIG}.toml"))
    raise InputError(
        f"There is no file {path}. Give --config a TOML file, or '{_PAPER_CONFIG}' for the papers' settings."
    )


def _resolve_paths(config: Config, directory: Path) -> Config:
    """Make relative paths start at `directory`. An `encoder` that is not found there is a model name."""

    def resolve_value(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [resolve_value(key, item) for item in value]
        if key not in ("vectors", "encoder") or not isinstance(value, str) or not value:
            return value
        path = directory / Path(value).expanduser()
        return str(path) if key == "vectors" or path.suffix.lower() == ".parquet" or path.exists() else value

    models = {
        name: {key: resolve_value(key, value) for key, value in settings.items()}
        for name, settings in config.models.items()
    }
    terminology = config.text.terminology and directory / config.text.terminology.expanduser()
    return replace(config, models=models, text=replace(config.text, terminology=terminology))


def make_featurizer(model: Any, config: Config, seed: int) -> Featurizer:
    """Return a new, validated featurizer with `seed` for `model`, a name or a featurizer without a grid."""
    featurizer = _make_estimator(model, config, seed)
    if not isinstance(featurizer, Featurizer):
        raise InputError(f"{featurizer.name} gives predictions, not features. Use `train` or `evaluate`.")
    featurizer.reject_grid()
    featurizer.validate_parameters()
    return featurizer


def make_classifier(model: Any, config: Config, seed: int, *, table: str | None = None) -> Classifier:
    """Return a new, validated classifier with `seed`, wrapped in a grid search if it has a grid.

    `model` is a name, an estimator or a scikit-learn text pipeline. A featurizer gets `config.head`, which
    also reads the corpus's table named `table` if one is given.
    """
    classifier = _make_estimator(model, config, seed)
    if table is not None:
        from clinical_topics.classifiers.tabular import TextAndTabularClassifier

        if not isinstance(classifier, Featurizer):
            raise InputError(
                f"{classifier.name} has a head of its own, so features cannot join it. Use a topic model."
            )
        classifier = TextAndTabularClassifier(classifier, table, head=config.head, random_state=seed)
    elif isinstance(classifier, Featurizer):
        classifier = TextClassifier(classifier, head=config.head, random_state=seed)
    if classifier.find_grid():
        classifier = GridSearchClassifier(classifier)
    classifier.validate_parameters()
    return classifier


def _make_estimator(model: Any, config: Config, seed: int) -> Any:
    """Return an unfitted copy of `model`. `config.text` fills a `tokenizer` or `vocabulary` of None."""
    registry_name = ""
    if isinstance(model, str):
        validate_setting_names(model, config)
        registry_name = config.resolve_name(model)
        model = get_model_class(registry_name)(**config.get_model_settings(model))
    elif isinstance(model, type) or not hasattr(model, "get_params"):
        raise InputError(
            f"A model must be a name or an estimator such as LDA(16), not {format_value(model)}."
        )
    elif not isinstance(model, BaseTextEstimator):
        from clinical_topics.classifiers.pipeline import PipelineClassifier

        return PipelineClassifier(model, head=config.head).clone_with_seed(seed)
    estimator = model.clone_with_seed(seed)
    defaults = {"tokenizer": config.text.make_tokenizer(registry_name), "vocabulary": config.text.vocabulary}
    for component in estimator.get_components().values():
        for key, value in component.get_params(deep=False).items():
            if key == "device" and config.device:
                component.set_params(device=config.device)
            elif key in defaults and value is None:
                component.set_params(**{key: defaults[key]})
    return estimator


def validate_setting_names(name: str, config: Config) -> None:
    """Raise an InputError unless `name` is a model that has each setting that `config` gives it."""
    parameters = get_parameter_defaults(get_model_class(config.resolve_name(name)))
    allowed_keys = sorted(parameters.keys() - {"random_state", "tokenizer"})
    for key in config.get_model_settings(name):
        if key not in allowed_keys:
            raise InputError(f"'{key}' is not a setting of {name}, which has: {', '.join(allowed_keys)}.")
