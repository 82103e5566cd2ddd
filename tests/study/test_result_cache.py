"""Which saved fits are reused, and recovery from damaged files, a kill or a full disk."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import clinical_topics
from clinical_topics.config import Config, TextConfig
from clinical_topics.errors import InputError
from clinical_topics.study import open_folder, plan_study, result_cache
from clinical_topics.study.code_fingerprint import compute_code_fingerprint, hash_source_files
from clinical_topics.study.run_directory import lock_directory
from helpers.toy_studies import TINY_CONFIG, make_toy_dataset, run_toy_study

DATASET = make_toy_dataset()
# These select rows, store results or present them. What they pass to a job is hashed by content.
NON_COMPUTING_CODE = {
    *("__init__.py", "errors.py", "note_metadata.py", "optional.py", "plotting.py", "shutdown.py"),
    *("api", "cli", "cohort", "data", "privacy", "report", "storage", "synthetic"),
}
KILL_WHILE_SAVING_SCRIPT = """
import os, signal, sys
from clinical_topics.study import result_cache
from helpers.toy_studies import make_toy_dataset, run_toy_study

def write_or_kill(directory, kind, write_manifest=result_cache.write_manifest, **metadata):
    if metadata["seed"] == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    write_manifest(directory, kind, **metadata)

result_cache.write_manifest = write_or_kill
run_toy_study(make_toy_dataset(), sys.argv[1])
"""


def assert_resumes(output_directory, fresh_directory):
    resumed, new_fits = run_toy_study(DATASET, output_directory)
    assert new_fits == [("tfidf", 1)]
    assert resumed.scores.per_seed.equals(run_toy_study(DATASET, fresh_directory)[0].scores.per_seed)
    assert not list(output_directory.rglob(".*.partial-*"))


def test_result_cache_added_seeds_and_models_equal_fresh_parallel_run(tmp_path):
    run_toy_study(DATASET, tmp_path / "extended", ["lda"], seeds=1)
    extended, new_fits = run_toy_study(DATASET, tmp_path / "extended", ["lda", "tfidf"])
    fresh, _ = run_toy_study(DATASET, tmp_path / "fresh", ["lda", "tfidf"], jobs=2)
    assert new_fits == [("tfidf", 0), ("lda", 1), ("tfidf", 1)]
    assert_frame_equal(extended.topics, fresh.topics, check_exact=True)
    paths = sorted((tmp_path / "extended").rglob("predictions.parquet"))
    assert len(paths) == 4
    for path in paths:
        assert (
            path.read_bytes() == (tmp_path / "fresh" / path.relative_to(tmp_path / "extended")).read_bytes()
        )
    assert [path.parent.name[:9] for path in (tmp_path / "fresh").rglob("model")] == ["lda-seed0"]


def test_result_cache_changed_data_settings_or_code_is_refitted(tmp_path, monkeypatch):
    def is_refitted(dataset=DATASET, config=TINY_CONFIG):
        return bool(run_toy_study(dataset, tmp_path, seeds=1, config=config)[1])

    assert is_refitted()
    assert not is_refitted(config=Config(models={"lda": {"topics": 7}}))
    assert is_refitted(replace(DATASET, texts=DATASET.texts.str.replace("cough", "cOugh")))
    assert is_refitted(replace(DATASET, labels=replace(DATASET.labels, values=1 - DATASET.labels.values)))
    assert is_refitted(replace(DATASET, groups=DATASET.groups // 2))
    assert is_refitted(config=Config(TextConfig(exclude=("cough",))))
    assert not is_refitted()
    fingerprint = compute_code_fingerprint() | {"topics/base.py": "upgraded"}
    monkeypatch.setattr(result_cache, "compute_code_fingerprint", lambda: fingerprint)
    assert is_refitted()


def test_compute_code_fingerprint_covers_every_computing_module():
    root = Path(clinical_topics.__file__).parent
    modules = [path.relative_to(root) for path in root.rglob("*.py")]
    expected = {path.as_posix() for path in modules if path.parts[0] not in {"study", *NON_COMPUTING_CODE}}
    expected |= {"numpy", "text/languages/en.txt", "study/jobs.py"}
    expected |= {"study/classification/fit_job.py", "study/topic_quality/fit_job.py"}
    assert not expected - compute_code_fingerprint().keys()


def test_hash_source_files_rejects_pattern_without_match(tmp_path):
    (tmp_path / "moved/__pycache__").mkdir(parents=True)
    (tmp_path / "moved/__pycache__/model.pyc").write_bytes(b"stale")
    (tmp_path / "kept.py").write_text("")
    assert list(hash_source_files(tmp_path, ["*.py"])) == ["kept.py"]
    with pytest.raises(FileNotFoundError, match=r"'moved/\*\*/\*' matches no file"):
        hash_source_files(tmp_path, ["*.py", "moved/**/*"])


def test_result_cache_damaged_and_partial_entries_are_refitted(tmp_path):
    original, _ = run_toy_study(DATASET, tmp_path, seeds=3)
    first, second, _ = sorted((tmp_path / "restricted" / "results").iterdir())
    (first / "predictions.parquet").write_bytes(b"PAR1")
    shutil.move(second, second.with_name(f".{second.name}.partial-x"))
    resumed, new_fits = run_toy_study(DATASET, tmp_path, seeds=3)
    assert new_fits == [("tfidf", 0), ("tfidf", 1)]
    assert resumed.scores.per_seed.equals(original.scores.per_seed)
    assert not list(tmp_path.rglob(".*.partial-*"))


def test_run_study_killed_while_saving_resumes_with_same_results(tmp_path):
    command = [sys.executable, "-c", KILL_WHILE_SAVING_SCRIPT, tmp_path / "out"]
    assert subprocess.run(command, cwd=Path(__file__).parents[1]).returncode == -signal.SIGKILL
    assert list(tmp_path.rglob(".*.partial-*/**/predictions.parquet"))
    assert_resumes(tmp_path / "out", tmp_path / "fresh")


def test_run_study_disk_full_during_fit_names_cause(tmp_path, monkeypatch):
    def raise_disk_full(*_, **__):
        raise OSError(errno.ENOSPC, "a word")

    monkeypatch.setattr("clinical_topics.classifiers.base.Classifier.fit", raise_disk_full)
    with pytest.raises(OSError, match="No space left"):
        run_toy_study(DATASET, tmp_path)


def test_run_study_disk_full_during_save_resumes_with_same_results(tmp_path, monkeypatch):
    def write_or_fail(table, path, write_parquet=pl.DataFrame.write_parquet):
        write_parquet(table, path)
        if "seed1" in str(path):
            os.truncate(path, 100)
            raise pl.exceptions.ComputeError(f"parquet: underlying IO error: (os error {errno.ENOSPC})")

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*run the command again"):
        patch.setattr(pl.DataFrame, "write_parquet", write_or_fail)
        run_toy_study(DATASET, tmp_path / "out")
    assert_resumes(tmp_path / "out", tmp_path / "fresh")


def test_run_study_row_level_files_stay_restricted_after_mode_change(tmp_path):
    with lock_directory(tmp_path, "study") as restricted:
        restricted.chmod(0o755)
    run_toy_study(DATASET, tmp_path, seeds=1)
    assert restricted.stat().st_mode & 0o777 == 0o700
    assert (restricted / ".gitignore").read_text() == "*\n"
    assert {path.name for path in tmp_path.iterdir()} <= {".lock", "manifest.json", "restricted"}


def test_open_folder_locked_directory_is_rejected(tmp_path):
    study = plan_study(DATASET, ["tfidf"], 1)
    with open_folder(tmp_path, study), pytest.raises(InputError, match="Another run"):
        run_toy_study(DATASET, tmp_path)


@pytest.mark.parametrize("name", ["thesis.txt", "manifest.json"])
def test_open_folder_foreign_directory_is_not_modified(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match="not modified"):
        run_toy_study(DATASET, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [name]
