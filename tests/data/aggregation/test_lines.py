"""Tests of notes that are exported as numbered chunks."""

import polars as pl
import pytest

from clinical_topics.data import read_batches, read_dataset
from clinical_topics.errors import InputError

TEXTS = [r"{\rtf1 No sign of cellulitis on the left shin}", "Stable. NA . Home."]
EXPECTED = ["No sign of cellulitis on the left shin", TEXTS[1]]
CHUNKS = pl.DataFrame(
    {
        "csn": note,
        "line": start // 3 + 1,
        "visit": 5,
        "signed": f"2024-01-0{note} 08:00",
        "text": text[start : start + 3],
    }
    for note, text in enumerate(TEXTS, 1)
    for start in range(0, len(text), 3)
).sample(fraction=1, shuffle=True, seed=0)
AGGREGATION_OPTIONS = {"unit": "visit", "time": "signed"}


@pytest.fixture
def read_chunks(tmp_path):
    def save_and_read(chunks, **options):
        chunks.write_csv(tmp_path / "notes.csv")
        return read_dataset(tmp_path / "notes.csv", with_labels=False, **options)

    return save_and_read


@pytest.mark.parametrize("id_column", ["csn", None])
@pytest.mark.parametrize("first_line", [0, 1])
def test_read_dataset_line_joins_chunks_in_numeric_order(read_chunks, id_column, first_line):
    chunks = CHUNKS.with_columns(pl.col("line") - 1 + first_line)
    assert read_chunks(chunks, line="line", id=id_column, **AGGREGATION_OPTIONS).texts.to_list() == [
        "\n\n".join(EXPECTED)
    ]


def test_read_batches_line_merges_blank_values_and_drops_chunk_ids(tmp_path):
    path = tmp_path / "notes.csv"
    path.write_text("row,note_id,line,ward,text\n1,7,2,ICU,rash\n2,8,1,,Well\n3,7,1,,No\n")
    batches = read_batches(path, line="line", line_separator="space", keep=["ward"], batch_size=1)
    assert [(*batch.keys.row(0), batch.texts.item()) for batch in batches] == [
        ("7", "ICU", "No rash"),
        ("8", None, "Well"),
    ]


@pytest.mark.parametrize(
    ("names", "options"),
    [
        ({}, {}),
        ({"line": "CHUNK_NO"}, {"unit": "visit"}),
        ({"line": "obx"}, AGGREGATION_OPTIONS),
        ({"csn": "note_id"}, AGGREGATION_OPTIONS),
        ({"csn": "note_id"}, {"unit": "note_id"}),
    ],
)
def test_read_dataset_chunks_without_line_raises(read_chunks, names, options):
    with pytest.raises(InputError, match="--line"):
        read_chunks(CHUNKS.rename(names), **options)


def test_read_dataset_simultaneous_notes_with_row_numbers_are_joined_whole(read_chunks):
    notes = pl.DataFrame({"visit": 5, "signed": "2024-01-01 08:00", "text": ["a", "b"]})
    assert read_chunks(notes, **AGGREGATION_OPTIONS).texts.to_list() == ["a\n\nb"]


def test_read_dataset_whole_notes_keep_their_rows(read_chunks):
    notes = pl.DataFrame({"line": [1, 2, 1], "text": ["a", "b", "c"]})
    assert len(read_chunks(notes, line="none")) == len(read_chunks(notes.with_row_index("note_id"))) == 3


@pytest.mark.parametrize(
    ("chunks", "message"),
    [
        (CHUNKS.filter(pl.col("line") != 2), "missing line"),
        (CHUNKS.filter(pl.col("line") != 1), "missing line"),
        (pl.concat([CHUNKS, CHUNKS.head(1)]), "repeats within its note"),
        (CHUNKS.with_columns(pl.col("line").replace(2, None)), "not an integer"),
        (CHUNKS.with_columns(patient_id=pl.col("line") % 2), "differs in column 'patient_id'"),
    ],
)
def test_read_dataset_inconsistent_chunks_raises(read_chunks, chunks, message):
    with pytest.raises(InputError, match=message):
        read_chunks(chunks, line="line", id="csn")
