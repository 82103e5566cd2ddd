"""The function of the `compare` command."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, cast

import numpy as np

from clinical_topics.api.inputs import Data, InputReader, PathInput, check_cache_location, split_names
from clinical_topics.api.models import resolve_config
from clinical_topics.config import Config
from clinical_topics.data import Dataset
from clinical_topics.errors import InputError
from clinical_topics.estimators.base import BaseTextEstimator
from clinical_topics.estimators.display import format_value
from clinical_topics.estimators.registry import get_model_class
from clinical_topics.model_selection import Splitter
from clinical_topics.report.comparison import write_comparison
from clinical_topics.study import Comparison, connect_cluster, plan_comparison, run_comparison
from clinical_topics.study.plan import Models, index_models_by_name
from clinical_topics.study.runner import ProgressCallback
from clinical_topics.study.split_file import SplitSource
from clinical_topics.text import Texts


def compare(
    data: Data | Texts,
    models: Models | str,
    output_directory: PathInput,
    *,
    sizes: int | Sequence[int | Sequence[int]] = (),
    seeds: int | None = None,
    split: SplitSource = None,
    cv: Splitter | None = None,
    keep_copies: bool = False,
    rerank: bool = False,
    word_order: bool = True,
    jobs: int | None = None,
    scheduler: str | None = None,
    device: str | None = None,
    terminology: PathInput | None = None,
    mentions: Any = None,
    config: Config | PathInput | None = None,
    cache: PathInput | None = None,
    on_progress: ProgressCallback | None = None,
    **input_options: Any,
) -> Comparison:
    """Compare topic models by perplexity, coherence, tree quality, stability and fit time.

    Parameters
    ----------
    data : Dataset, Corpus, sequence of str, path or DataFrame
        The documents. Splits are by patient if they have groups.
    models : list, dict or str
        Model names or unfitted topic models. The keys of a dict name them in the report. They must have the
        same `vocabulary` setting. A failed fit stops the run.
    output_directory : path
        Receives the report in report/, which shows no word of a note, and the fitted models in
        restricted/fits/. A later call fits only what is missing, unless the package was upgraded.
    sizes : int or sequence, default=[(16, 32, 64)]
        The sizes to try, as --topics gives them: the topics in each level. A flat model takes the last.
    seeds : int, default=3
        The number of fits of each model and size, on random 80/10/10 splits.
    split : path, DataFrame or sequence of str, optional
        One fixed split: a table of patient and part, or "train", "validation" or "test" for each row.
    cv : Splitter, optional
        Another design, in place of `split`.
    keep_copies : bool, default=False
        Whether to keep training texts that `split` also holds out, as a published benchmark may require.
    rerank : bool, default=False
        Whether to measure a topic's most specific words instead of its most probable.
    word_order : bool, default=True
        Pass False, as --bags does, if the texts are bags of words. Models then read plain words, and
        coherence counts whole documents.
    jobs, scheduler, device, terminology, mentions, config, cache, on_progress, **input_options
        As for `evaluate`.

    Returns
    -------
    Comparison
        The metrics as DataFrames, and the fitted models.

    Examples
    --------
    >>> texts = [f"{'chest pain stent' if index % 2 else 'dry cough fever'} {index}" for index in range(40)]
    >>> compare(texts, ["lda"], "comparison", sizes=[2], seeds=1).table["model"].to_list()
    ['lda', 'unigram']
    """
    check_cache_location(cache, output_directory)
    is_table = isinstance(data, str | PathLike) or hasattr(type(data), "columns")
    if not is_table and (names := [name for name, value in input_options.items() if value is not None]):
        raise InputError(f"{names[0]} is not a parameter of compare, unless data is a table.")
    if keep_copies and split is None and cv is None:
        raise InputError("keep_copies applies to split or cv. Random splits keep identical texts together.")
    reader = InputReader(cast(Data, data), input_options, mentions)
    models = split_names(models) if isinstance(models, str) else models
    model_list = list(index_models_by_name(models, ()).values())
    size_list: list[Any] = list(sizes) if np.iterable(sizes) else [sizes]
    config = resolve_config(config, model_list, reader, device=device, terminology=terminology)
    if not word_order:  # Assertions, phrases and values all depend on word order.
        config = replace(config, text=replace(config.text, plain_words=True))
    with connect_cluster(scheduler) as cluster:
        if is_table:
            data = reader.read_dataset_for([_get_estimator(model, config) for model in model_list])
        plan = plan_comparison(
            cast("Dataset | Texts", data),
            models,
            sizes=size_list,
            seeds=seeds,
            config=config,
            split=split,
            cv=cv,
            keep_copies=keep_copies,
            rerank=rerank,
            word_order=word_order,
            cache=cache,
        )
        with run_comparison(plan, output_directory, jobs, on_progress, cluster) as comparison:
            write_comparison(comparison, Path(output_directory) / "report")
    return comparison


def _get_estimator(model: Any, config: Config) -> Any:
    if isinstance(model, str):
        return get_model_class(config.resolve_name(model))()
    if not isinstance(model, BaseTextEstimator):
        raise InputError(f"A model must be a name or a topic model like LDA(16), not {format_value(model)}.")
    return model
