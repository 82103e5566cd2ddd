"""Loading saved models. A manifest's model name is resolved by the registry, and is never imported."""

from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from clinical_topics.errors import InputError
from clinical_topics.estimators.registry import TEXT_CLASSIFIER_PATH, get_model_class
from clinical_topics.storage import read_manifest

if TYPE_CHECKING:
    from clinical_topics.text.concepts import Mentions


def load(
    directory: str | PathLike[str],
    *,
    terminology: str | PathLike[str] | None = None,
    mentions: "Mentions | None" = None,
    encoder: str | None = None,
    names: str | PathLike[str] | None = None,
    kind: str | None = None,
) -> Any:
    """Load a model that `save`, `clinical-topics fit` or `clinical-topics train` wrote.

    Parameters
    ----------
    directory : str or path
        The model's directory.
    terminology : str or path, optional
        The terminology that the model was fitted with. Required for a model that maps concepts.
    mentions : Mentions, optional
        The mentions in the texts to be read, for a model that was fitted on an external linker's output.
    encoder : str, optional
        The new location of the model's encoder, or a file of vectors for new texts.
    names : str or path, optional
        A names file that renames and hides the model's topics. See `write_topic_names`.
    kind : {"model", "predictor"}, optional
        Require a featurizer ("model") or a classifier ("predictor").

    Returns
    -------
    Featurizer or Classifier
        The fitted model, with its `provenance_`.

    Examples
    --------
    >>> import tempfile
    >>> from clinical_topics import TFIDF
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     TFIDF().fit(["dry cough"] * 3).save(f"{directory}/model")
    ...     load(f"{directory}/model").name
    'tfidf'
    """
    directory = Path(directory)
    manifest = read_manifest(directory, kind or ("model", "predictor"))
    concept_source = _open_concept_source(directory, manifest["settings"]["tokenizer"], terminology, mentions)
    model_class = get_model_class(manifest["model"])
    if manifest["kind"] == "predictor" and model_class.kind == "model":
        model_class = resolve_name(TEXT_CLASSIFIER_PATH)
    model = model_class.from_directory(directory, manifest, concept_source)
    if encoder is not None:
        if not model.get_model_tags().requires_encoder:
            raise InputError(f"{model.name} reads no embeddings. Leave out --encoder.")
        model.set_encoder(encoder)
    if names is not None:
        topic_model = model.get_topic_model() if model.kind == "predictor" else model
        if not hasattr(topic_model, "set_topic_names"):
            raise InputError(f"{model.name} has no topics. Leave out --names.")
        topic_model.set_topic_names(names)
    return model


def _open_concept_source(
    directory: Path, tokenizer: dict[str, Any], path: str | PathLike[str] | None, mentions: "Mentions | None"
) -> Any:
    """Return the `Terminology`, `Mentions` or None that matches the saved `tokenizer` settings."""
    subject = f"The model in {directory}"
    terminology = None
    if recorded := tokenizer.get("terminology"):
        if path is None:
            raise InputError(f"{subject} maps concepts. Pass its terminology as --terminology.")
        from clinical_topics.text.concepts import Terminology

        terminology = Terminology.open_recorded(path, recorded)
        if terminology.hash != recorded["hash"]:
            raise InputError(
                f"{subject} was fitted with another terminology than {path}. "
                "Pass the original, or fit the model again."
            )
    elif path is not None:
        raise InputError(f"{subject} was fitted without a terminology. Leave out --terminology.")
    if recorded := tokenizer.get("mentions"):
        from clinical_topics.text.concepts import Mentions

        # With empty `Mentions` the model lists its topics, and raises an InputError on any text.
        mentions = mentions or Mentions()
        return mentions.select_concepts(terminology, semantic_types=recorded["semantic_types"])
    if mentions is not None:
        raise InputError(f"{subject} was fitted without a mentions file. Leave out --mentions.")
    return terminology
