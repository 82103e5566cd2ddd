import errno
import os
import time
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numba.core.event import trigger_event
from polars.testing import assert_frame_equal

from clinical_topics import LDA, Corpus, InputError, TrainingError, compare, load
from clinical_topics.config import Config
from clinical_topics.report.comparison import format_main_table, write_comparison
from clinical_topics.study.topic_quality import fit_job
from clinical_topics.study.topic_quality.comparison import _average_seeds
from clinical_topics.study.topic_quality.plan import plan_comparison
from clinical_topics.topics import measures
from helpers.small_models import generate_topic_texts

TEXTS = generate_topic_texts(240)[0]
CORPUS = Corpus(TEXTS, np.arange(240) // 2)
TINY_CONFIG = Config(models={"lda": {"sweeps": 60}, "hddm": {"steps": 30}})


class NoPerplexityLDA(LDA):
    """A model that, like BERTopic, cannot infer proportions from word counts alone."""

    def get_model_tags(self):
        return replace(super().get_model_tags(), supports_perplexity=False)


def run_comparison(output_directory, models=("lda",), data=CORPUS, **options):
    """Return the comparison, and the (title, seed) pairs that were not cached."""
    defaults = {"jobs": 1, "seeds": 2}
    if not isinstance(models, dict):
        defaults |= {"sizes": [(2, 3)], "config": TINY_CONFIG}
    updates = []
    comparison = compare(data, models, output_directory, **defaults | options, on_progress=updates.append)
    return comparison, [(fit_id.model, fit_id.seed) for fit_id in updates[0].pending]


def test_compare_generated_topics_beat_unigram_reference(tmp_path):
    comparison = run_comparison(tmp_path, ["hddm", "lda"])[0]
    hddm, lda, unigram = comparison.table.to_dicts()
    assert [(row["model"], row["size"]) for row in (hddm, lda, unigram)] == [
        ("hddm", "2-3"),
        ("lda", "3"),
        ("unigram", "1"),
    ]
    assert comparison.table["completion_perplexity"].to_list() == pytest.approx([10, 10, 30], rel=0.1)
    assert (lda["diversity"], lda["stability"]) == (1, pytest.approx(1, abs=0.01))
    assert comparison.levels.select("model", "level", "topics").rows() == [
        ("hddm", 0, 2),
        ("hddm", 1, 3),
        ("lda", 0, 3),
    ]
    assert hddm["parent_coherence"] > hddm["other_parent_coherence"]
    assert lda["parent_coherence"] is lda["childless"] is unigram["npmi"] is unigram["fit_seconds"] is None

    saved_model = load(next(tmp_path.glob("restricted/fits/lda-3-seed1-*")))
    test = CORPUS[comparison.plan.splits[1].test]
    assert not set(test.groups) & set(CORPUS.groups[comparison.plan.splits[1].train])
    expected = measures.completion_perplexity(saved_model, test, seed=1)
    assert comparison.by_seed.filter(model="lda", seed=1)["completion_perplexity"].item() == expected


def test_compare_rerun_fits_only_new_or_damaged_entries_with_same_results(tmp_path):
    run_comparison(tmp_path / "resumed", seeds=1)
    assert run_comparison(tmp_path / "resumed")[1] == [("lda 3", 1), ("unigram", 1)]
    next(tmp_path.glob("resumed/restricted/fits/lda-3-seed0-*/words.json")).write_text("[]")
    metrics_file = next(tmp_path.glob("resumed/restricted/measures/lda-3-seed1-*/manifest.json"))
    metrics_file.write_text(metrics_file.read_text().replace('perplexity": ', 'perplexity": 1'))
    resumed, new_fits = run_comparison(tmp_path / "resumed", sizes=[3, 4])
    assert new_fits == [("lda 3", 0), ("lda 4", 0), ("lda 3", 1), ("lda 4", 1)]
    uninterrupted = run_comparison(tmp_path / "uninterrupted", sizes=[3, 4])[0]
    assert_frame_equal(
        *(comparison.table.drop("^fit_.*$") for comparison in (resumed, uninterrupted)), check_exact=True
    )

    remeasured = run_comparison(tmp_path / "resumed", sizes=[3, 4], rerank=True)[0]
    assert remeasured.plan.rerank
    assert remeasured.table["fit_seconds"].equals(resumed.table["fit_seconds"])
    assert len(run_comparison(tmp_path / "resumed", data=TEXTS[::-1])[1]) == 4


def test_compare_without_word_order_reads_plain_words_and_counts_whole_documents(tmp_path):
    ordered, bags = (run_comparison(tmp_path, seeds=1, word_order=value)[0] for value in (True, False))
    assert bags.table["npmi"][0] != ordered.table["npmi"][0]
    assert [result.model("lda 3").tokenizer.plain_words for result in (ordered, bags)] == [False, True]


def test_compare_predefined_test_texts_do_not_affect_model(tmp_path):
    subsets = ["train"] * 200 + ["test"] * 40
    changed_corpus = Corpus([*TEXTS[:200], *(f"zebra {text}" for text in TEXTS[200:])], CORPUS.groups)
    first, second = (
        run_comparison(tmp_path, data=data, split=subsets)[0] for data in (CORPUS, changed_corpus)
    )
    assert [split.test.tolist() for split in first.plan.splits] == [list(range(200, 240))] * 2
    np.testing.assert_array_equal(first.model("lda 3").components_, second.model("lda 3").components_)


def test_write_comparison_leaves_missing_metrics_blank_and_shows_no_word(tmp_path):
    words = sorted({word for text in TEXTS for word in text[:-1].split()})
    models = {
        "=<b>$x$": LDA(3, sweeps=20, vocabulary=words),
        "no-perplexity": NoPerplexityLDA(3, sweeps=20, vocabulary=words),
    }
    comparison = run_comparison(tmp_path, models, data=TEXTS, seeds=1)[0]
    page = write_comparison(comparison, tmp_path / "report").read_text("utf-8")
    table = pl.read_csv(tmp_path / "report/comparison.csv")
    assert table["model"][0] == "'=<b>$x$"
    assert table["completion_perplexity"].is_null().to_list() == [False, True, False]
    assert format_main_table(comparison).select("Completion perplexity", "Stability").row(1) == ("", "")
    assert "=&lt;b&gt;$x$" in page
    assert "Split by document" in page
    assert "sets hold about 192, 24 and 24." in page
    for path in (tmp_path / "report").iterdir():
        assert b"troponin" not in path.read_bytes()


def test_write_comparison_suppresses_counts_of_few_patients(tmp_path):
    corpus = Corpus([""] * 16 + list(TEXTS[16:]), np.arange(240) // 4)
    comparison = run_comparison(tmp_path, data=corpus, seeds=1)[0]
    page = write_comparison(comparison, tmp_path / "report").read_text("utf-8")
    assert "224 documents" in page
    assert "Excluded with no text: some." in page
    assert "sets hold" not in page


def test_average_seeds_metric_missing_in_one_seed_has_no_mean():
    rows = pl.DataFrame({"model": list("aabb"), "seed": [0, 1, 0, 1], "npmi": [1.0, None, 1.0, 3.0]})
    assert _average_seeds(rows, "model").rows() == [("a", 2, None, None), ("b", 2, 2, pytest.approx(2**0.5))]


def test_compare_failed_fit_is_named_without_note_text(tmp_path, monkeypatch):
    monkeypatch.setattr(NoPerplexityLDA, "_fit", lambda *_: {}["troponin"])
    with pytest.raises(TrainingError, match=r"Model broken 3 failed on seed 0: KeyError\. Finished"):
        run_comparison(tmp_path, {"broken": NoPerplexityLDA(3)})


def test_compare_disk_full_is_named_and_same_call_resumes(tmp_path, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with (
        monkeypatch.context() as patch,
        pytest.raises(OSError, match=r"No space.*run the command again"),
    ):
        patch.setattr(LDA, "_write_files", raise_disk_full)
        run_comparison(tmp_path, seeds=1)
    assert run_comparison(tmp_path, seeds=1)[1] == [("lda 3", 0), ("unigram", 0)]


def test_measure_cpu_seconds_excludes_compilation(monkeypatch):
    def compile_and_fit():
        with trigger_event("numba:compiler_lock"):
            time.sleep(0.2)

    cpu_times = iter([0, 10, 0, 10])
    monkeypatch.setattr(time, "process_time", lambda: next(cpu_times))
    assert fit_job.measure_cpu_seconds(lambda: None) == 10
    assert 0 <= fit_job.measure_cpu_seconds(compile_and_fit) < 5


def test_compare_mixed_names_and_estimators_have_short_displays(tmp_path):
    models = {"../<a>": "lda", "fixed": LDA(2, sweeps=5)}
    comparison = run_comparison(str(tmp_path), models, sizes=[3, 4], config=TINY_CONFIG, seeds=1)[0]
    assert repr(comparison) == "<Comparison of ['../<a> 3', '../<a> 4', 'fixed 2', 'unigram'] over 1 seed(s)>"
    assert len(repr(comparison.plan)) < 150
    assert "&lt;a&gt;" in comparison._repr_html_()
    assert "<a>" not in comparison._repr_html_()
    assert comparison.model("../<a> 4").topics == 4
    with pytest.raises(InputError, match="The titles are"):
        comparison.model("fixed")


def test_plan_comparison_without_sizes_uses_configured_topics():
    plan = plan_comparison(CORPUS, ["hddm", "lda", "lda"], config=Config(models={"lda": {"topics": 5}}))
    assert list(plan.model_specs) == ["hddm 16-32-64", "lda 5", "unigram"]


@pytest.mark.parametrize(
    ("models", "settings", "message"),
    [
        (["tfidf"], {}, "no topics to measure"),
        (["bilstm"], {}, "no topics to measure"),
        (["hddm-guided"], {}, "--labels"),
        (["lda"], {"sizes": [(8, 4)]}, "increasing"),
        (["lda", "hddm"], {"config": Config(models={"lda": {"vocabulary": 20}})}, "different words"),
        (["lda"], {"split": ["train", "test"]}, "240 texts"),
        (["lda"], {"split": ["train", "test"] * 120}, "in more than one set"),
        (["lda"], {"split": ["train"] * 240}, "test set"),
        ({"lda": LDA()}, {"sizes": [3]}, "Leave out sizes"),
        ({"unigram": "lda"}, {}, "reference model"),
        ({"grid": LDA([2, 3])}, {}, "is a grid"),
        ([], {}, "list of models"),
    ],
)
def test_compare_invalid_arguments_are_rejected_before_writing(tmp_path, models, settings, message):
    with pytest.raises(InputError, match=message):
        compare(CORPUS, models, tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()
