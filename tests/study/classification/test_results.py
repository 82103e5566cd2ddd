"""Results display no row-level data, accept any model name, and are collected again without a fit."""

from dataclasses import replace

import polars as pl
import pytest

from clinical_topics import TFIDF
from clinical_topics.config import Config
from clinical_topics.study.audit import permutation_test
from helpers.simulated_results import simulate_results
from helpers.toy_studies import make_toy_dataset, run_toy_study


def test_repr_is_short_and_has_no_note_text():
    results, _ = simulate_results(make_toy_dataset())
    text = repr(results)
    assert len(text) < 300
    assert repr(results.scores) in text and "'lda'" in text
    assert repr(results.audit) in text and "patients='passed'" in text
    assert not any(word in text for word in results.study.corpus.texts[0].split())


def test_collect_results_resumed_study_reuses_the_permutation_test(tmp_path, monkeypatch):
    first, _ = run_toy_study(make_toy_dataset(), tmp_path)
    monkeypatch.setattr(
        permutation_test, "fit_and_score", lambda *_: pytest.fail("The control was refitted.")
    )
    resumed, _ = run_toy_study(make_toy_dataset(), tmp_path)
    assert resumed.audit.checks == first.audit.checks
    with pytest.raises(pytest.fail.Exception, match="refitted"):
        run_toy_study(make_toy_dataset(), tmp_path, config=Config(models={"tfidf": {"vocabulary": 30}}))


def test_collect_results_arbitrary_model_names_label_every_table(tmp_path):
    names = ["*", "^label$", "a/b+features"]
    dataset = replace(make_toy_dataset(), covariates=pl.DataFrame({"sex": ["F", "F", "M", "M"] * 75}))
    results, _ = run_toy_study(dataset, tmp_path, {name: TFIDF() for name in names})
    tables = [results.scores.auc, results.scores.per_seed, results.performance, results.subgroup_auc]
    for table in [*tables, *results.curves.values()]:
        assert table["model"].unique(maintain_order=True).to_list() == names
    assert results.scores.comparisons["model", "other"].row(0) == ("*", "^label$")
    assert results.scores.get_best_model() in names
