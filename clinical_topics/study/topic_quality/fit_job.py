"""The job of `compare`: fit a topic model on one split, and compute its metrics."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numba.core.event import install_timer

from clinical_topics.errors import TrainingError
from clinical_topics.estimators.base import BaseTextEstimator
from clinical_topics.model_selection import Split
from clinical_topics.study.jobs import Artifact, CacheKey, Job, SharedInputs, fit_on_split, isolate_fit
from clinical_topics.text import Corpus
from clinical_topics.text.vocabulary import select_vocabulary
from clinical_topics.topics import TopicModel, measures
from clinical_topics.topics.tree import WORD_POOL_SIZE


@dataclass(frozen=True, kw_only=True)
class TopicQualityJob(Job):
    """`cache_keys` are those of the model and of its metrics. With a `saved_model`, nothing is fitted."""

    saved_model: TopicModel | None
    is_reference: bool
    rerank: bool
    word_order: bool

    def prepare_corpus(self, estimator: BaseTextEstimator, corpus: Corpus) -> None:
        super().prepare_corpus(estimator, corpus)
        corpus.prepare_terms(estimator.effective_tokenizer, in_order=True)

    def run(self, estimator: TopicModel, split: Split, inputs: SharedInputs) -> dict[CacheKey, Artifact]:
        model_key, metrics_key = self.cache_keys
        artifacts = {}
        with isolate_fit(self.fit_id, estimator):
            if self.saved_model is None:
                if getattr(estimator, "seed_words", None):  # Seeds must not extend the shared vocabulary.
                    training = inputs.corpus[split.train]
                    words = select_vocabulary(training, estimator.effective_tokenizer, estimator.vocabulary)
                    estimator.set_params(vocabulary=words)
                seconds = measure_cpu_seconds(
                    lambda: fit_on_split(estimator, inputs.corpus, inputs.labels, split)
                )
                artifacts[model_key] = Artifact({"seconds": seconds}, estimator)
            metrics = self._compute_metrics(self.saved_model or estimator, inputs.corpus, split)
        return artifacts | {metrics_key: Artifact({"metrics": metrics})}

    def _compute_metrics(self, model: TopicModel, corpus: Corpus, split: Split) -> dict[str, Any]:
        """Compute perplexity on the test set, and the other metrics on all of `corpus`."""
        metrics: dict[str, Any] = {"words": len(model.words_)}
        if model.get_model_tags().supports_perplexity:
            test_corpus = corpus[split.test]
            metrics["completion_perplexity"] = measures.completion_perplexity(
                model, test_corpus, self.fit_id.seed
            )
            metrics["reconstruction_perplexity"] = measures.reconstruction_perplexity(model, test_corpus)
        if not np.isfinite(list(metrics.values())).all():
            raise TrainingError("its perplexity is not a finite number.")
        if self.is_reference:
            return metrics | {"levels": []}
        windows: dict[str, Any] = {} if self.word_order else {"c_v_window": None, "npmi_window": None}
        levels = measures.topic_quality(model, corpus, pool=WORD_POOL_SIZE if self.rerank else 0, **windows)
        metrics["levels"] = [asdict(level) | {"quality": level.quality} for level in levels]
        metrics |= asdict(measures.tree_quality(model, corpus))
        if len(levels) == 1:
            metrics["childless"] = None
        return metrics


def measure_cpu_seconds(function: Callable[[], None]) -> float:
    """Return the CPU time of `function`, less the fraction of its duration that Numba spent compiling."""
    compile_seconds = [0.0]
    start_cpu_time = time.process_time()
    start_time = time.perf_counter()
    with install_timer("numba:compiler_lock", compile_seconds.append):
        function()
    compile_fraction = sum(compile_seconds) / (time.perf_counter() - start_time)
    return (time.process_time() - start_cpu_time) * (1 - compile_fraction)
