from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from clinical_topics.errors import InputError
from clinical_topics.study import plan_study
from helpers.toy_studies import make_toy_dataset


def test_plan_study_rows_without_text_or_label_are_excluded_and_counted():
    dataset = make_toy_dataset(100)
    dataset.labels.values[2:5] = np.nan
    dataset.labels.values[5, 0] = np.nan
    study = plan_study(replace(dataset, texts=pl.Series(["", " \n", *dataset.texts[2:]])), ["tfidf"], 1)
    assert study.attrition.drop("step").rows() == [(100, 50), (98, 49), (95, 48)]
    assert study.ids.to_list() == list(range(5, 100))
    assert study.corpus.texts.to_list() == dataset.texts[5:].to_list()
    np.testing.assert_array_equal(study.labels.values, dataset.labels.values[5:])


@pytest.mark.parametrize(
    ("note_counts", "cause"),
    [
        (None, "none of its 20 rows has text"),
        ([None, 0, 0], "header only"),
        ([None, 9, 0], "'In the window'"),
    ],
)
def test_plan_study_dataset_without_notes_names_cause(note_counts, cause):
    attrition = note_counts and pl.DataFrame(
        {"step": ["Stays", "Notes", "In the window"], "notes": note_counts}
    )
    with pytest.raises(InputError, match=f"There are no notes.*{cause}"):
        plan_study(replace(make_toy_dataset(20, attrition=attrition), texts=pl.Series([""] * 20)), ["tfidf"])


@pytest.mark.parametrize(("positive_count", "cause"), [(0, "more than one class"), (1, "no AUC exists")])
def test_plan_study_labels_without_auc_are_rejected(positive_count, cause):
    dataset = make_toy_dataset(100)
    dataset.labels.values[:] = np.arange(100)[:, None] < positive_count
    with pytest.raises(InputError, match=cause):
        plan_study(dataset, ["tfidf"])


def test_study_repr_is_short_and_has_no_row_data():
    study = plan_study(make_toy_dataset(), ["tfidf"], 2)
    assert repr(study) == "<Study of toy.csv: 300 documents, 2 split(s), models ['tfidf', 'note-volume']>"
