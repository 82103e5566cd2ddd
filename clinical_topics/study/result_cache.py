"""The saved results of jobs, each under a hash of everything that determines it."""

import hashlib
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from numpy.typing import NDArray

from clinical_topics.errors import InputError
from clinical_topics.storage import hash_json, read_manifest, stage_directory, write_manifest
from clinical_topics.study.code_fingerprint import compute_code_fingerprint
from clinical_topics.study.jobs import Artifact, CacheKey, FitId
from clinical_topics.study.plan import Plan
from clinical_topics.topics import TopicModel

_PREDICTIONS_FILE = "predictions.parquet"
_VALIDATION_FILE = "validation.parquet"
MODEL_DIRECTORY = "model"
_MAX_PREFIX_LENGTH = 60


def describe_fit(plan: Plan, fit_id: FitId) -> dict[str, Any]:
    """Return the key fields that every job has. Other models and seeds do not affect them."""
    return {
        "seed": fit_id.seed,
        "settings": plan.estimators[fit_id.model].get_fingerprint(),
        "input": plan.input_hash,
        "synthetic": plan.source.synthetic,
        "split": [hash_array(rows) for rows in plan.splits[fit_id.seed]],
        "code": hash_json(compute_code_fingerprint()),
    }


def format_entry_name(prefix: str, fields: dict[str, Any]) -> str:
    """Return a safe directory name for any `prefix`. Only the hash of `fields` makes it unique."""
    safe_prefix = re.sub(r"[^A-Za-z0-9+-]|^-", "_", prefix)[:_MAX_PREFIX_LENGTH]
    return f"{safe_prefix}-seed{fields['seed']}-{hash_json(fields)[:16]}"


def hash_array(values: NDArray) -> str:
    return hashlib.sha256(values.astype("<f8").tobytes()).hexdigest()


@dataclass(frozen=True)
class ResultCache:
    """The entries of `plan` under `directory`, which is the restricted/ directory of a run."""

    directory: Path
    plan: Plan

    def read_metadata(self, key: CacheKey) -> dict[str, Any]:
        return read_manifest(self._get_path(key), key.kind)

    def verify_entry(self, key: CacheKey) -> dict[str, Any] | None:
        """Return the metadata of an intact entry. Otherwise delete whatever is there, and return None."""
        try:
            return self.read_metadata(key)
        except InputError:
            shutil.rmtree(self._get_path(key), ignore_errors=True)
            return None

    def save_artifact(self, key: CacheKey, artifact: Artifact, seconds: float) -> None:
        metadata: dict[str, Any] = {"seconds": seconds} | artifact.metadata
        synthetic = self.plan.source.synthetic
        if key.kind == "model" and artifact.model is not None:
            artifact.model.save(self._get_path(key), synthetic=synthetic, **metadata)
            return
        with stage_directory(self._get_path(key), key.kind) as staged:
            if artifact.test_columns:
                ids = self.plan.ids.gather(self.plan.splits[key.fields["seed"]].test)
                pl.DataFrame({"id": ids} | artifact.test_columns).write_parquet(staged / _PREDICTIONS_FILE)
            if artifact.validation_columns:
                ids = self.plan.ids.gather(self.plan.splits[key.fields["seed"]].validation)
                validation = pl.DataFrame({"id": ids} | artifact.validation_columns)
                validation.write_parquet(staged / _VALIDATION_FILE)
            if artifact.model is not None:
                artifact.model.save(staged / MODEL_DIRECTORY, synthetic=synthetic)
            write_manifest(staged, key.kind, **key.fields, **metadata)

    def read_test_columns(self, key: CacheKey) -> pl.DataFrame:
        return pl.read_parquet(self._get_path(key) / _PREDICTIONS_FILE, glob=False)

    def read_validation_columns(self, key: CacheKey) -> pl.DataFrame:
        return pl.read_parquet(self._get_path(key) / _VALIDATION_FILE, glob=False)

    def has_nested_model(self, key: CacheKey) -> bool:
        return (self._get_path(key) / MODEL_DIRECTORY).exists()

    def load_model(self, key: CacheKey, name: str) -> TopicModel:
        """Load a topic model with the class of the plan's estimator `name`, which need not be registered."""
        path = self._get_path(key) if key.kind == "model" else self._get_path(key) / MODEL_DIRECTORY
        estimators = self.plan.estimators[name].get_components().values()
        template = next(estimator for estimator in estimators if isinstance(estimator, TopicModel))
        terminology = template.effective_tokenizer.terminology
        return template.from_directory(path, read_manifest(path, "model"), terminology)

    def _get_path(self, key: CacheKey) -> Path:
        return self.directory / key.subdirectory / key.name
