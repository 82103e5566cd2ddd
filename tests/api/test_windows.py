"""Features by time window: equality with a cut-off, independence of later notes, and the padded array."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import clinical_topics as ct
from clinical_topics.data import windows as windows_module
from helpers.timed_notes import TIME_OPTIONS, generate_timed_notes

NOTES = generate_timed_notes()
HOURS = (pl.col("signed") - pl.col("admitted")).dt.total_hours()
# Pairs of notes in which the second could change how the first is read.
DEPENDENT_PAIRS = [
    ("Cough?", "No. Chest pain."),
    ("Denies:", "Cough\nWheeze"),
    ("Chest pain and pneumonia:", "ruled out."),
    ("Family history:\nMother had angina", "dialysis and cough"),
    ("Cough of 1.", "sputum"),
    ("She has no cough, wheeze, sputum\nor murmur and no rash\nchest pain", "Renal urine " * 8),
    ("No cough. wheeze. Stent. Renal.", "History of. angina, with. stent. Cough. Pain."),
    ("Chest pain. Dry cough.", "Chest pain. Dry cough."),
]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def model():
    fitted = ct.LDA(3, sweeps=20).fit(NOTES["text"], groups=NOTES["visit"])
    assert len(fitted.term_counter_.boilerplate)
    return fitted


def compute_feature_table(model, data, **options):
    return pl.read_parquet(ct.write_features(model, data, "features.parquet", **options).path)


def select_window(table, index):
    return table.filter(window=index).drop("window", "window_end", "n_notes")


@pytest.mark.parametrize("max_batch_bytes", [2**26, 20_000])
def test_cumulative_windows_equal_rows_for_that_cutoff(model, monkeypatch, max_batch_bytes):
    monkeypatch.setattr(windows_module, "_MAX_BATCH_BYTES", max_batch_bytes)
    table = compute_feature_table(
        model, NOTES, window_hours=6, cumulative=True, cutoff_hours=20, **TIME_OPTIONS
    )
    assert len(table) == 40 * 4
    for index, hours in enumerate([6, 12, 18, 20]):
        expected = compute_feature_table(model, NOTES, cutoff_hours=hours, **TIME_OPTIONS)
        assert_frame_equal(select_window(table, index), expected, abs_tol=1e-6)


def test_separate_windows_equal_rows_of_their_notes(model):
    table = compute_feature_table(model, NOTES, window_hours=6, cutoff_hours=24, **TIME_OPTIONS)
    assert table["n_notes"].sum() == len(NOTES.filter(HOURS <= 24))
    assert (table["n_notes"] == 0).any()
    assert ((table["n_notes"] == 0) == (table["n_tokens"] == 0)).all()
    for index, (start, end) in enumerate([(-99, 6), (6, 12), (12, 18), (18, 24)]):
        notes = NOTES.with_columns(text=pl.when(HOURS.is_between(start, end, "right")).then("text"))
        expected = compute_feature_table(model, notes, cutoff_hours=24, **TIME_OPTIONS)
        assert_frame_equal(select_window(table, index), expected, abs_tol=1e-6)


@pytest.mark.parametrize("cumulative", [False, True])
@pytest.mark.parametrize("cutoff", [{"cutoff_hours": 24}, {"cutoff": "end"}])
def test_windows_ignore_edited_deleted_and_added_later_notes(model, cumulative, cutoff):
    notes = NOTES.with_columns(end=pl.col("admitted") + timedelta(hours=24))
    earlier = notes.filter(HOURS <= 12)
    copies = earlier.with_columns(signed=pl.col("admitted") + timedelta(hours=13))
    edited = notes.filter(HOURS > 12).with_columns(text=pl.lit("No dialysis. Renal urine."))

    def select_early_rows(*frames):
        options = TIME_OPTIONS | cutoff | {"window_hours": 6, "cumulative": cumulative, "keep": "admitted"}
        table = compute_feature_table(
            model, pl.concat(frames).join(earlier, on="visit", how="semi"), **options
        )
        return table.filter(pl.col("window_end") <= pl.col("admitted") + timedelta(hours=12)).sort(
            "visit", "window"
        )

    expected = select_early_rows(notes)
    assert len(expected) > 30
    for later_frames in [], [copies], [edited]:
        assert_frame_equal(select_early_rows(earlier, *later_frames), expected, abs_tol=1e-6)


@pytest.mark.parametrize("settings", [{}, {"plain_words": True}, {"drop_sections": ["family history"]}])
def test_cumulative_windows_read_a_note_without_the_next(settings):
    texts = [text for pair in DEPENDENT_PAIRS for text in pair]
    training_texts = [*texts, *("\n\n".join(pair) for pair in DEPENDENT_PAIRS)] * 3
    model = ct.TFIDF(tokenizer=ct.Tokenizer(**settings)).fit(training_texts)
    indices = np.arange(len(texts))
    notes = pl.DataFrame({"visit": indices // 2, "hour": 1 + 6 * (indices % 2), "text": texts})
    options = {"unit": "visit", "time": "hour", "time_format": "hours"}
    table = compute_feature_table(model, notes, window_hours=6, cumulative=True, cutoff="12", **options)
    assert table["window_end"].to_list() == [6, 12] * len(DEPENDENT_PAIRS)
    for index, cutoff in enumerate(["6", "12"]):
        assert_frame_equal(
            select_window(table, index), compute_feature_table(model, notes, cutoff=cutoff, **options)
        )


def test_windows_read_the_version_that_was_current_at_their_end():
    rows = [(1, 1, 2, "Cough."), (2, 1, 3, "Stent."), (1, 2, 8, "Cough. Wheeze."), (1, 3, 20, "Angina.")]
    notes = pl.DataFrame(rows, ["note_id", "version", "hour", "text"], orient="row").with_columns(visit=1)
    model = ct.TFIDF().fit(notes["text"].to_list() * 3)
    options = {"unit": "visit", "time": "hour", "time_format": "hours", "version": "version"}
    table = compute_feature_table(model, notes, window_hours=6, cumulative=True, cutoff="24", **options)
    for index, cutoff in enumerate(["6", "12", "18", "24"]):
        assert_frame_equal(
            select_window(table, index), compute_feature_table(model, notes, cutoff=cutoff, **options)
        )
    table = compute_feature_table(model, notes, window_hours=6, cutoff="24", **options)
    assert table["words"].to_list() == [["cough", "stent"], ["cough", "wheeze"], [], ["angina"]]
    with pytest.raises(ct.InputError, match="needs every version"):
        compute_feature_table(
            model, ct.read_dataset(notes, with_labels=False, cutoff="24", **options), window_hours=6
        )


def test_windows_without_start_run_from_the_first_note(model):
    times = [datetime(2024, 1, 1, hour, 30) for hour in (1, 14, 23)]
    notes = pl.DataFrame({"visit": [1, 1, 2], "signed": times, "text": "Dry cough."})
    options = {"unit": "visit", "time": "signed", "cutoff": "2024-01-01 16:00", "time_zone": "Europe/Paris"}
    table = compute_feature_table(model, notes, window_hours=6, **options)
    rows = table.select("visit", pl.col("window_end").dt.strftime("%H:%M %Z"), "n_notes").rows()
    assert rows == [(1, "06:30 UTC", 1), (1, "12:30 UTC", 0), (1, "15:00 UTC", 1), (2, "15:00 UTC", 0)]


def test_cohort_windows_count_from_the_tasks_anchor(model):
    ct.write_database("mimic", patients=30)
    ct.build_cohort("mimic", "los-48h", "cohort")
    model = ct.fit_featurizer("cohort", "tfidf")
    table = compute_feature_table(model, "cohort", window_hours=6, cumulative=True, keep="cutoff")
    hours_left = (table["cutoff"] - table["window_end"]).dt.total_hours()
    assert hours_left.to_list() == list(range(42, -1, -6)) * table["stay_id"].n_unique()
    assert_frame_equal(select_window(table, 7).drop("cutoff"), compute_feature_table(model, "cohort"))
    notes = pl.read_parquet("cohort/notes.parquet").join(table.select("stay_id", "window_end"), on="stay_id")
    assert table["n_notes"].sum() == (notes["available_at"] <= notes["window_end"]).sum()
    from_dataset = compute_feature_table(model, ct.read_dataset("cohort"), window_hours=6, cumulative=True)
    assert_frame_equal(from_dataset, table.drop("cutoff"))


def test_windows_of_guided_model_use_each_patients_fold():
    dataset = ct.read_dataset(NOTES, labels="angina", cutoff_hours=24, **TIME_OPTIONS)
    model = ct.fit_featurizer(dataset, ct.GuidedHDDM(3, steps=10))
    table = compute_feature_table(
        model, NOTES, window_hours=12, cumulative=True, cutoff_hours=24, **TIME_OPTIONS
    )
    assert_frame_equal(select_window(table, 1), compute_feature_table(model, dataset), abs_tol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window_hours": None, "cumulative": True}, "Pass their length"),
        ({"window_hours": 0}, "takes a number of hours"),
        ({"window_hours": float("nan")}, "takes a number of hours"),
        ({"window_hours": 0.1, "cutoff_hours": 2400}, "24,000 windows"),
        ({"cutoff": None, "cutoff_hours": None}, "reveal that more notes follow"),
        ({"unit": None}, "each row of DataFrame is one note"),
        ({"keep": "n_notes"}, "Remove it from --keep"),
        ({"keep": "hours_to_cutoff"}, "depends on later notes"),
        ({"mentions": "mentions.csv"}, "cannot use --mentions"),
    ],
)
def test_windows_invalid_options_write_nothing(model, tmp_path, options, message):
    with pytest.raises(ct.InputError, match=message):
        compute_feature_table(
            model, NOTES, **TIME_OPTIONS | {"window_hours": 6, "cutoff_hours": 24} | options
        )
    assert not list(tmp_path.iterdir())


def test_read_window_array_masks_empty_windows_and_padding(model):
    notes = NOTES.with_columns(end=pl.col("admitted") + timedelta(hours=24))
    table = compute_feature_table(model, notes, window_hours=6, **TIME_OPTIONS | {"cutoff": "end"})
    array = ct.read_window_array("features.parquet")
    lengths = table.group_by("visit", maintain_order=True).len()
    assert (array.ids.to_list(), array.lengths.tolist()) == tuple(column.to_list() for column in lengths)
    assert array.values.shape == (40, 5, 3) and array.lengths.min() < 5
    np.testing.assert_array_equal(
        array.values[array.mask], table.filter(pl.col("n_tokens") > 0)[array.feature_names]
    )
    assert not array.values[~array.mask].any()
    with pytest.raises(ct.InputError, match="has no windows"):
        ct.read_window_array(table.drop("window"))
