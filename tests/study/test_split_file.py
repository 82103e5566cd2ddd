from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from clinical_topics.errors import InputError
from clinical_topics.model_selection import PredefinedSplit
from clinical_topics.study import plan_study, read_split
from helpers.toy_studies import make_toy_dataset, run_toy_study

DATASET = make_toy_dataset()  # Two consecutive rows per patient.
SUBSETS = ["train"] * 120 + ["test"] * 30
BENCHMARK_TEXT = "".join(f"{patient},{int(subset == 'test')}\n" for patient, subset in enumerate(SUBSETS))


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, dataset=DATASET, name="testset.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8", newline="")
        return read_split(tmp_path / name, dataset)

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        "group,part\n" + "".join(f"{patient},{subset}\n" for patient, subset in enumerate(SUBSETS)),
        "\ufeffSplit;Patient ID\r\n"
        + "".join(f"{subset.title()} ;{patient:04}\r\n" for patient, subset in enumerate(SUBSETS)),
        BENCHMARK_TEXT,
        "doc_id,split\n" + "".join(f"{row},{SUBSETS[row // 2]}\n" for row in range(300)),
        "patient_id,text,split\n" + "".join(f"{row // 2},note,{SUBSETS[row // 2]}\n" for row in range(300)),
    ],
    ids=["plain", "excel", "benchmark", "by id", "the notes' own column"],
)
def test_read_split_each_format_gives_same_subsets(read_text, text):
    assert read_text(text).subsets.tolist() == [0] * 240 + [2] * 60


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("group,part\n1,train\n01,test\n", "1 patient.* more than one set"),
        ("doc_id,part\n2,train\n3,test\n", "1 patient.* more than one set"),
        ("group,part\n1,train\n2,1\n", "Row 2 .* not train, validation or test"),
        ("group,part\n1,train\n,test\n", "Row 2 has no patient_id"),
        ("hadm_id,part\n1,train\n", "columns patient_id and part"),
        ("1,train\n2,test\n", "needs a header"),
        ("1,0\n2,2\n", "Line 2 is not"),
        ("group,part\n", "no rows"),
        ("group,part\n999,train\n", "No row .* matches"),
    ],
)
def test_read_split_invalid_file_names_cause(read_text, text, cause):
    with pytest.raises(InputError, match=cause):
        read_text(text)


def test_read_split_benchmark_validation_patients_are_never_tested(read_text, tmp_path):
    def format_flags(patient_count, flagged):
        return "".join(f"{patient},{int(patient in flagged)}\n" for patient in range(patient_count))

    with pytest.raises(InputError, match="it means validation"):
        read_text(format_flags(120, range(100, 120)), name="valset.csv")
    with pytest.raises(InputError, match=r"has no testset\.csv"):
        read_split(tmp_path, DATASET)
    read_text(format_flags(150, range(120, 150)))
    assert read_split(tmp_path, DATASET).subsets.tolist() == [0] * 200 + [1] * 40 + [2] * 60
    (tmp_path / "valset.csv").write_text(format_flags(121, [120]))
    with pytest.raises(InputError, match="more than one set"):
        read_split(tmp_path, DATASET)


@pytest.mark.parametrize("groups", [None, DATASET.ids.alias("visit")], ids=["none", "another column"])
def test_read_split_matches_patients_whatever_the_group_column(read_text, groups):
    dataset = replace(DATASET, groups=groups, covariates=DATASET.groups.alias("SUBJECT_ID").to_frame())
    table = "subject_id,part\n" + "".join(f"{patient},{subset}\n" for patient, subset in enumerate(SUBSETS))
    for text in (table, BENCHMARK_TEXT):
        assert read_text(text, dataset).subsets.tolist() == [0] * 240 + [2] * 60
    with pytest.raises(InputError, match="names none"):
        read_text(BENCHMARK_TEXT, replace(DATASET, groups=None))


def test_plan_study_predefined_split_drops_unlisted_rows_and_copies_but_no_test_row(read_text):
    texts = DATASET.texts.to_list()
    texts[10] = texts[299] + "\n"
    dataset = replace(DATASET, texts=pl.Series(texts))
    lines = [f"{patient},{subset}" for patient, subset in enumerate(SUBSETS)][5:]
    study = plan_study(
        dataset, ["tfidf"], split=read_text("\n".join(["group,part", "999,test", *lines]), dataset)
    )

    assert study.attrition["rows"].to_list() == [300, 300, 300, 290, 289]
    assert (study.predefined_split.unmatched_count, study.predefined_split.has_validation) == (1, False)
    (split,) = study.splits
    train, validation, test = (study.ids.gather(rows).to_numpy() for rows in split)
    assert test.tolist() == list(range(240, 300))
    assert sorted([*train, *validation]) == list(range(11, 240))
    assert len(set(validation // 2)) == 12
    assert not set(validation // 2) & set(train // 2)


def test_plan_study_predefined_validation_set_is_used_unchanged():
    split = PredefinedSplit.from_names(["train"] * 200 + ["dev"] * 40 + ["test"] * 60)
    assert plan_study(DATASET, ["tfidf"], split=split).splits[0].validation.tolist() == list(range(200, 240))


@pytest.mark.parametrize(
    ("subsets", "seeds", "cause"),
    [
        (SUBSETS, 30, "Leave out --seeds"),
        (["train"] * 150, 1, "as test"),
        (["test"] * 150, 1, "training set"),
    ],
)
def test_plan_study_unusable_predefined_split_is_rejected(subsets, seeds, cause):
    with pytest.raises(InputError, match=cause):
        plan_study(DATASET, ["tfidf"], seeds, split=PredefinedSplit.from_names(np.repeat(subsets, 2)))


def test_run_study_predefined_split_gets_interval_and_changed_split_is_refitted(tmp_path):
    def run_split(subsets):
        return run_toy_study(DATASET, tmp_path, seeds=None, split=np.repeat(subsets, 2))

    results, _ = run_split(SUBSETS)
    macro = results.scores.auc.row(-1, named=True)
    assert macro["low"] + 0.01 < macro["auc"] < macro["high"] - 0.01
    assert run_split(SUBSETS[::-1])[1] == [("tfidf", 0)]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_read_split_table_uses_input_encoding(tmp_path, encoding):
    rows = (f"{group},{subset},Zürich\n" for group, subset in zip(DATASET.groups[::2], SUBSETS, strict=True))
    (tmp_path / "split.csv").write_text("group,part,site\n" + "".join(rows), encoding)
    dataset = replace(DATASET, source=replace(DATASET.source, encoding=encoding))
    assert np.unique_counts(read_split(tmp_path / "split.csv", dataset).subsets).counts.tolist() == [240, 60]


def test_read_split_accepts_data_frame():
    table = pl.DataFrame({"patient_id": range(150), "part": SUBSETS})
    assert plan_study(DATASET, ["tfidf"], split=table).splits[0].test.tolist() == list(range(240, 300))
