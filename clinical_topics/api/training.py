"""The functions of the `fit` and `train` commands."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sklearn.base import clone

from clinical_topics.api.inputs import Data, InputReader, PathInput, check_cache_location
from clinical_topics.api.models import resolve_config
from clinical_topics.classifiers import Classifier
from clinical_topics.config import Config, make_classifier, make_featurizer
from clinical_topics.estimators.featurizer import Featurizer
from clinical_topics.storage import check_output_directory
from clinical_topics.study import training
from clinical_topics.study.plan import Model
from clinical_topics.study.split_file import SplitSource


def fit_featurizer(
    data: Data,
    model: Model = "hddm",
    *,
    output_directory: PathInput | None = None,
    topics: int | Sequence[int] | None = None,
    seed: int | None = None,
    split: SplitSource = None,
    device: str | None = None,
    terminology: PathInput | None = None,
    mentions: Any = None,
    config: Config | PathInput | None = None,
    cache: PathInput | None = None,
    **input_options: Any,
) -> Featurizer:
    """Fit a topic model, or TF-IDF, on every document or on the training set of a split.

    Parameters
    ----------
    data : Dataset, path or DataFrame
        The documents. Only a supervised model reads their labels.
    model : str or Featurizer, default="hddm"
        A model name, or an unfitted featurizer, which is copied.
    output_directory : path, optional
        The directory to save the model in.
    topics : int or sequence of int, optional
        The number of topics, or one number for each level.
    seed : int, optional
        The same seed gives the same model. By default, the estimator's `random_state`, or 0.
    split : path, DataFrame or sequence of str, optional
        Restricts the fit to this split's training set, less the texts that are also held out.
        A MEDS dataset's subject splits are the default, which "none" turns off.
    device, terminology, mentions, config, cache, **input_options
        As for `evaluate`.

    Returns
    -------
    Featurizer
        The fitted model, which records the data that it came from.

    Examples
    --------
    >>> import polars as pl
    >>> notes = pl.DataFrame({"text": ["chest pain", "dry cough"] * 11})
    >>> len(fit_featurizer(notes, "lda", topics=2).get_topic_info())
    2
    """
    _check_output(output_directory, "model", cache)
    reader = InputReader(data, input_options, mentions)
    config = resolve_config(config, [model], reader, device=device, terminology=terminology)
    if topics is not None and isinstance(model, str):
        config = config.with_settings(model, {"topics": topics})
    elif topics is not None:
        model = clone(model).set_params(topics=topics)
    featurizer = make_featurizer(model, config, _resolve_seed(seed, model))
    training.fit_on_dataset(featurizer, reader.read_dataset_for([featurizer]), split, cache)
    if output_directory is not None:
        featurizer.save(output_directory)
    return featurizer


def train_classifier(
    data: Data,
    model: Model = "hddm",
    *,
    output_directory: PathInput | None = None,
    head: str | None = None,
    seed: int | None = None,
    split: SplitSource = None,
    device: str | None = None,
    terminology: PathInput | None = None,
    mentions: Any = None,
    config: Config | PathInput | None = None,
    cache: PathInput | None = None,
    **input_options: Any,
) -> Classifier:
    """Fit a predictor of the labels as `evaluate` does, but without holding out a test set.

    A tenth of the training patients tunes and calibrates it, unless `split` has a validation set.

    Parameters
    ----------
    data : Dataset, path or DataFrame
        The documents and their labels. Rows with no text or no known label are excluded.
    model : str or estimator, default="hddm"
        A model name, or an unfitted estimator, which is copied. A featurizer is followed by `head`.
    output_directory : path, optional
        The directory to save the predictor in.
    seed : int, optional
        The same seed gives the same predictor. By default, the estimator's `random_state`, or 0.
    split : path, DataFrame or sequence of str, optional
        Restricts the fit to this split's training and validation sets. The default is as in `fit`.
    head, device, terminology, mentions, config, cache, **input_options
        As for `evaluate`.

    Returns
    -------
    Classifier
        The fitted predictor. If a parameter was a grid, the one that scored best on the validation set.

    Notes
    -----
    The validation set is stratified by label, and patients who share a text stay in one set.

    Examples
    --------
    >>> import polars as pl
    >>> texts = [f"{'chest pain' if index % 2 else 'dry cough'} {index}" for index in range(40)]
    >>> notes = pl.DataFrame({"text": texts, "angina": [0, 1] * 20})
    >>> train_classifier(notes, "tfidf", labels="angina").labels_
    ('angina',)
    """
    _check_output(output_directory, "predictor", cache)
    reader = InputReader(data, input_options, mentions)
    config = resolve_config(config, [model], reader, device=device, terminology=terminology, head=head)
    seed = _resolve_seed(seed, model)
    classifier = make_classifier(model, config, seed)
    if output_directory is not None:
        classifier.check_serializable()
    classifier = training.train_on_dataset(classifier, reader.read_dataset(), seed, split, cache)
    if output_directory is not None:
        classifier.save(output_directory)
    return classifier


def _check_output(output_directory: PathInput | None, kind: str, cache: PathInput | None) -> None:
    if output_directory is not None:
        check_output_directory(Path(output_directory), kind)
    check_cache_location(cache, output_directory)


def _resolve_seed(seed: int | None, model: Model) -> int:
    return (getattr(model, "random_state", None) or 0) if seed is None else seed
