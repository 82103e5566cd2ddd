from dataclasses import replace

import numba
import numpy as np
import polars as pl
import pytest
from threadpoolctl import threadpool_info

from clinical_topics.classifiers.base import Classifier
from clinical_topics.errors import TrainingError
from clinical_topics.study import Progress, open_folder, plan_study, run_study
from clinical_topics.study.classification.fit_job import fit_and_score
from clinical_topics.study.jobs import FitId
from helpers.toy_studies import TINY_CONFIG, make_toy_dataset, run_toy_study

DATASET = make_toy_dataset()


def with_labels(values):
    return replace(DATASET, labels=replace(DATASET.labels, values=values))


def test_run_study_real_labels_score_high_and_shuffled_labels_near_half(tmp_path):
    shuffled = with_labels(np.random.default_rng(1).permutation(DATASET.labels.values))
    real_auc, shuffled_auc = (
        run_toy_study(dataset, tmp_path, seeds=8)[0].scores.auc["auc"][-1] for dataset in (DATASET, shuffled)
    )
    assert real_auc > 0.85
    assert shuffled_auc == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("model", ["tfidf", "lda"])
def test_fit_and_score_changed_test_rows_do_not_affect_model(model):
    split = plan_study(DATASET, [model], 1).splits[0]
    texts = DATASET.texts.to_list()
    labels = DATASET.labels.values.copy()
    for row in split.test[1:]:
        texts[row] = f"zebra cough stent other{row}"
        labels[row] = 1 - labels[row]

    def fit_model(dataset):
        study = plan_study(dataset, [model], 1, TINY_CONFIG)
        classifier = study.estimators[model].clone_with_seed(0)
        result = fit_and_score(FitId(model, 0), classifier, study.corpus, study.labels, split)
        return result.scores, classifier.featurizer_

    scores, featurizer = fit_model(DATASET)
    changed_scores, changed_featurizer = fit_model(replace(with_labels(labels), texts=pl.Series(texts)))
    np.testing.assert_array_equal(scores[0], changed_scores[0])
    assert (scores[1] != changed_scores[1]).all()
    assert featurizer.words_ == changed_featurizer.words_
    np.testing.assert_equal(featurizer.arrays_, changed_featurizer.arrays_)


def test_run_study_label_without_positives_has_undefined_auc(tmp_path):
    results, _ = run_toy_study(with_labels(DATASET.labels.values * np.float32([1, 1, 0])), tmp_path)
    assert results.scores.auc.filter(label="kidney").select("auc", "low", "seeds").row(0) == (None, None, 0)
    assert results.scores.macro_labels == ("lung", "heart")


def test_run_study_interrupted_keeps_finished_fits_and_releases_lock(tmp_path):
    def interrupt_run(progress):
        if progress.latest:
            raise KeyboardInterrupt

    study = plan_study(DATASET, ["tfidf"], 2, floors=False)
    with pytest.raises(KeyboardInterrupt), open_folder(tmp_path, study) as directory:
        run_study(directory, 1, interrupt_run)
    assert run_toy_study(DATASET, tmp_path)[1] == [("tfidf", 1)]


def test_run_study_failed_fit_names_model_and_seed_without_note_text(tmp_path, monkeypatch):
    def raise_error(*_, **__):
        raise KeyError("a word of a note")

    run_toy_study(DATASET, tmp_path, seeds=1)
    with (
        monkeypatch.context() as patch,
        pytest.raises(TrainingError, match="tfidf failed on seed 1") as error,
    ):
        patch.setattr(Classifier, "fit", raise_error)
        run_toy_study(DATASET, tmp_path)
    assert "a word" not in str(error.value)
    assert "a word" in (tmp_path / "restricted" / "failure.txt").read_text()

    monkeypatch.setattr(Classifier, "scores", lambda _, X: np.full((len(X), 3), np.nan))
    with pytest.raises(TrainingError, match=r"seed 1: .* not finite"):
        run_toy_study(DATASET, tmp_path)


def test_run_study_fits_on_one_thread_and_restores_thread_count(tmp_path, monkeypatch):
    thread_counts = set()
    initial_count = numba.get_num_threads()
    fit = Classifier.fit

    def record_threads(*arguments, **keywords):
        thread_counts.update([numba.get_num_threads(), *(pool["num_threads"] for pool in threadpool_info())])
        return fit(*arguments, **keywords)

    monkeypatch.setattr(Classifier, "fit", record_threads)
    run_toy_study(DATASET, tmp_path, seeds=1)
    assert thread_counts == {1}
    assert numba.get_num_threads() == initial_count


def test_run_study_does_not_mutate_plan(tmp_path):
    study = plan_study(DATASET, ["tfidf"], 1, floors=False)
    with open_folder(str(tmp_path), study) as directory:
        run_study(directory)
    assert directory.study.corpus.cache == tmp_path / "restricted" / "cache"
    assert study.corpus.cache is None
    assert not hasattr(study.estimators["tfidf"], "arrays_")


def test_estimate_remaining_seconds_uses_each_models_duration():
    seconds = {FitId(model, seed): None for model in ("slow", "fast") for seed in range(5)}
    seconds[FitId("fast", 0)] = 1
    assert Progress(seconds, worker_count=2).estimate_remaining_seconds() is None
    seconds[FitId("slow", 0)] = 100
    assert Progress(seconds, worker_count=2).estimate_remaining_seconds() == (400 + 4) / 2
    assert Progress(seconds, worker_count=16).estimate_remaining_seconds() == 100
