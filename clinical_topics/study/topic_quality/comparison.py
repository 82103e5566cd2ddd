"""Compare topic models on the same held-out patients, vocabulary and token halves, over several seeds."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from clinical_topics.errors import InputError
from clinical_topics.storage import hash_json
from clinical_topics.study.dask_backend import DaskBackend
from clinical_topics.study.jobs import CacheKey, FitId
from clinical_topics.study.result_cache import ResultCache, describe_fit, format_entry_name, hash_array
from clinical_topics.study.run_directory import lock_directory, write_root_manifest
from clinical_topics.study.runner import ProgressCallback, run_jobs
from clinical_topics.study.topic_quality.fit_job import TopicQualityJob
from clinical_topics.study.topic_quality.plan import ComparisonPlan
from clinical_topics.threads import limit_threads
from clinical_topics.topics import TopicModel, measures

PERPLEXITY_METRICS = ("completion_perplexity", "reconstruction_perplexity")
LEVEL_METRICS = ("topics", "c_v", "npmi", "diversity", "quality")
TREE_METRICS = (
    "parent_coherence",
    "other_parent_coherence",
    "closer_to_parent",
    "childless",
    "dead",
    "duplicates",
)
_ALL_METRICS = ("words", *PERPLEXITY_METRICS, *LEVEL_METRICS, *TREE_METRICS, "fit_seconds")
_DISPLAYED_COLUMNS = (
    "model",
    "size",
    "completion_perplexity",
    "npmi",
    "diversity",
    "stability",
    "fit_seconds",
)
_KEY_SCHEMA: dict[str, Any] = {"model": str, "size": str, "seed": int}
_KIND = "comparison"


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `compare`. A metric that a model lacks is null.

    Attributes
    ----------
    table : polars.DataFrame
        A row per model and size, with each metric's mean over seeds and its standard deviation (`_sd`).
        Coherence, diversity and quality are those of the finest level.
    levels : polars.DataFrame
        A row per model, size and level.
    by_seed : polars.DataFrame
        The rows that `table` averages.
    plan : ComparisonPlan
        The rows, splits and models.

    Notes
    -----
    The columns of the perplexities and `stability` are the results of the functions of those names. A model
    that reads embeddings or passages has no perplexity. `npmi`, `c_v`, `diversity` and `quality` come from
    `topic_quality`, over all the documents, and the tree's columns from `tree_quality`. `fit_seconds` is
    processor time on one thread, without tokenizing, embedding, compiling or a GPU's time.
    """

    plan: ComparisonPlan
    table: pl.DataFrame
    levels: pl.DataFrame
    by_seed: pl.DataFrame
    _cache: ResultCache
    _model_keys: dict[FitId, CacheKey]

    def model(self, title: str, seed: int = 0) -> TopicModel:
        """Load a fitted model.

        Parameters
        ----------
        title : str
            Its name and size, as in "hddm 16-32-64".
        seed : int, default=0
            The split that it was fitted on.

        Returns
        -------
        TopicModel
            The model, read from the output directory. `compare` has an example.
        """
        if FitId(title, seed) not in self._model_keys:
            raise InputError(
                f"There is no fit with title={title!r} and seed={seed!r}. The titles are "
                f"{list(self.plan.estimators)}, and the seeds are 0 to {len(self.plan.splits) - 1}."
            )
        return self._cache.load_model(self._model_keys[FitId(title, seed)], title)

    def __repr__(self) -> str:
        notice = " (synthetic data)" if self.plan.source.synthetic else ""
        return f"<Comparison of {list(self.plan.estimators)} over {len(self.plan.splits)} seed(s){notice}>"

    def _repr_html_(self) -> str:
        with pl.Config(tbl_rows=len(self.table), float_precision=3, fmt_str_lengths=100):
            return f"<p>{escape(repr(self)[1:-1])}</p>{self.table.select(_DISPLAYED_COLUMNS)._repr_html_()}"


@contextmanager
def run_comparison(
    plan: ComparisonPlan,
    output_directory: str | PathLike[str],
    max_workers: int | None = None,
    on_progress: ProgressCallback | None = None,
    cluster: DaskBackend | None = None,
) -> Iterator[Comparison]:
    """Run `plan`, and yield its result while `output_directory` is still locked, to write a report there."""
    with lock_directory(Path(output_directory), _KIND) as restricted:
        plan = plan.with_default_cache(restricted)
        cache = ResultCache(restricted, plan)
        jobs = [_make_job(plan, fit_id, cache) for fit_id in plan.fit_ids]
        run_jobs(jobs, cache, max_workers, on_progress, cluster)
        fits = {
            title: [job.cache_keys[0].name for job in jobs if job.fit_id.model == title]
            for title in plan.estimators
        }
        write_root_manifest(Path(output_directory), _KIND, **plan.get_metadata(), fits=fits)
        yield _collect_comparison(plan, jobs, cache)


def _make_job(plan: ComparisonPlan, fit_id: FitId, cache: ResultCache) -> TopicQualityJob:
    """Key the model and its metrics separately, so that `rerank` and `word_order` cause no refit."""
    spec = plan.model_specs[fit_id.model]
    labels = plan.labels if spec.model.get_model_tags().supervised else None
    fields = describe_fit(plan, fit_id) | {"labels": labels and [labels.names, hash_array(labels.values)]}
    model_key = CacheKey("fits", format_entry_name(f"{spec.model.name}-{spec.size}", fields), "model", fields)
    options = {"rerank": plan.rerank, "word_order": plan.word_order, "is_reference": spec.is_reference}
    metrics_key = CacheKey(
        "measures", f"{model_key.name}-{hash_json(options)[:8]}", "result", fields | options
    )
    needs_only_metrics = not cache.verify_entry(metrics_key) and cache.verify_entry(model_key)
    return TopicQualityJob(
        fit_id=fit_id,
        cache_keys=(model_key, metrics_key),
        is_slow=not spec.is_reference,
        saved_model=cache.load_model(model_key, fit_id.model) if needs_only_metrics else None,
        **options,
    )


def _collect_comparison(plan: ComparisonPlan, jobs: list[TopicQualityJob], cache: ResultCache) -> Comparison:
    """Build the tables from the saved files, so that a resumed run equals an uninterrupted one."""
    seed_rows = []
    level_rows = []
    stabilities = []
    for title, spec in plan.model_specs.items():
        cache_keys = [job.cache_keys for job in jobs if job.fit_id.model == title]
        for seed, (model_key, metrics_key) in enumerate(cache_keys):
            row_key = {"model": spec.name, "size": spec.size, "seed": seed}
            metrics = cache.read_metadata(metrics_key)["metrics"]
            level_rows += [row_key | level for level in metrics["levels"]]
            if not spec.is_reference:
                metrics |= metrics["levels"][-1] | {"fit_seconds": cache.read_metadata(model_key)["seconds"]}
            seed_rows.append(row_key | metrics)
        stability = None
        if len(cache_keys) > 1 and not spec.is_reference:
            with limit_threads(1):
                stability = measures.stability([cache.load_model(key, title) for key, _ in cache_keys])
        stabilities.append(stability)
    by_seed = pl.DataFrame(seed_rows, _KEY_SCHEMA | dict.fromkeys(_ALL_METRICS, float)).fill_nan(None)
    by_level = pl.DataFrame(level_rows, _KEY_SCHEMA | {"level": int} | dict.fromkeys(LEVEL_METRICS, float))
    table = _average_seeds(by_seed, "model", "size").with_columns(
        stability=pl.Series(stabilities, dtype=pl.Float64)
    )
    levels = _average_seeds(by_level.fill_nan(None), "model", "size", "level")
    return Comparison(plan, table, levels, by_seed, cache, {job.fit_id: job.cache_keys[0] for job in jobs})


def _average_seeds(rows: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """Return the mean and standard deviation of each metric, or null if it is undefined in any seed."""
    summaries = [
        pl.when(pl.col(name).null_count() == 0).then(summary).alias(name + suffix)
        for name in rows.drop("seed", *keys).columns
        for suffix, summary in (("", pl.col(name).mean()), ("_sd", pl.col(name).std()))
    ]
    return rows.group_by(keys, maintain_order=True).agg(pl.len().alias("seeds"), *summaries)
