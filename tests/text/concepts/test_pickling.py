"""Pickled terminologies and mentions, as a study's workers receive them."""

import pickle
import shutil
from dataclasses import replace

import polars as pl

from clinical_topics.config import Config, TextConfig
from clinical_topics.study.local_backend import LocalBackend
from clinical_topics.text.concepts import Mentions, Terminology
from helpers.toy_studies import make_toy_dataset, run_toy_study


def test_worker_without_terminology_files_fits_and_excludes_concepts(tmp_path, monkeypatch):
    monkeypatch.setenv("CLINICAL_TOPICS_CACHE", str(tmp_path / "cache"))
    aliases = ["wheeze", "troponin", *(f"licensed alias {index}" for index in range(20_000))]
    table = pl.DataFrame({"concept": [f"C{index}" for index in range(len(aliases))], "alias": aliases})
    table.write_csv(source := tmp_path / "terms.csv")
    execute_jobs = LocalBackend.execute_jobs
    payloads = []
    vocabularies = []

    def execute_jobs_remotely(backend, jobs, inputs):
        payloads.append(pickle.dumps((jobs, inputs)))
        source.unlink()
        shutil.rmtree(tmp_path / "cache")
        for result in execute_jobs(backend, *pickle.loads(payloads[0])):
            vocabularies.extend(artifact.model.words_ for artifact in result.artifacts.values())
            yield result

    monkeypatch.setattr(LocalBackend, "execute_jobs", execute_jobs_remotely)
    text = TextConfig(exclude=("troponin",), terminology=source)
    config = Config(text, {"lda": {"topics": 3, "sweeps": 10}})
    run_toy_study(make_toy_dataset(), tmp_path / "study", ["lda+umls"], seeds=1, config=config)
    assert b"licensed" not in payloads[0]
    assert len(payloads[0]) < 200_000
    assert [word for word in vocabularies[0] if ":" in word] == ["C0:present"]


def test_pickled_mentions_omit_terminology_names(tmp_path):
    (tmp_path / "terms.csv").write_text("concept,alias\nC1,licensed name\n")
    terminology = Terminology.open(tmp_path / "terms.csv")
    mentions = replace(Mentions(), terminology=terminology, concepts=terminology.concepts)
    pickled = pickle.dumps(mentions)
    assert b"licensed" not in pickled
    assert pickle.loads(pickled) == mentions
    assert pickle.loads(pickled).names(["C1"]) == ["licensed name"]
