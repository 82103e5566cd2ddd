"""Table files: equivalent formats give the same cohort, and an invalid file gives an error with its cause."""

import gzip
import traceback

import polars as pl
import pytest

from clinical_topics.cohort import build_cohort, database
from clinical_topics.errors import InputError
from helpers.tiny_mimic import TinyMimic

NOTE_MARKER = "zebrafish"


@pytest.fixture
def mimic_with_notes(mimic):
    return (
        mimic.add_stay(codes=["0389", "04100", "4280"])
        .add_note(text=f"{NOTE_MARKER}\nsecond line")
        .add_note(2)
        .write()
    )


def get_build_error(mimic):
    with pytest.raises(InputError) as error_info:
        mimic.build()
    assert NOTE_MARKER not in "".join(traceback.format_exception(error_info.value))
    assert [path.name for path in mimic.cohort_directory.parent.iterdir()] == ["mimic"]
    return str(error_info.value)


def convert_to_gzip(path):
    path.with_name(f"{path.name.lower()}.GZ").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


def convert_to_parquet(path):
    codes = {"ICD9_CODE": pl.String} if "DIAGNOSES" in path.name else None
    pl.read_csv(path, try_parse_dates=True, schema_overrides=codes).write_parquet(
        path.with_suffix(".parquet")
    )
    path.unlink()


def add_bom_and_crlf(path):
    pl.read_csv(path, infer_schema=False).write_csv(path, include_bom=True, line_terminator="\r\n")


def convert_to_r_csv(path):
    table = pl.read_csv(path, infer_schema=False).with_row_index("")
    table.write_csv(path, null_value="NA", quote_style="necessary")


def pad_header_and_add_empty_rows(path):
    header, rows = path.read_text().split("\n", 1)
    path.write_text(f"{header.title().replace(',', ' , ')}\n{rows}{',' * header.count(',')}\n\n")


def mix_line_endings(path):
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n", 1))


@pytest.mark.parametrize(
    "convert_file",
    [
        mix_line_endings,
        convert_to_gzip,
        convert_to_parquet,
        add_bom_and_crlf,
        convert_to_r_csv,
        pad_header_and_add_empty_rows,
    ],
)
def test_build_cohort_with_equivalent_file_format_writes_same_cohort(mimic_with_notes, convert_file):
    expected_hashes = mimic_with_notes.build().manifest["files"]
    for path in list(mimic_with_notes.directory.iterdir()):
        convert_file(path)
    assert mimic_with_notes.build().manifest["files"] == expected_hashes


def test_csv_note_with_special_characters_is_unchanged(mimic):
    text = ' said "no",\r\nthen\n""left"" é \\'
    mimic.add_stay()
    for _ in range(30_000):
        mimic.add_note()
    assert mimic.add_note(text=text).build().notes.height == 30_001
    assert mimic.notes["text"][-1] == text


def test_csv_line_ending_at_block_boundary_is_preserved(mimic, monkeypatch):
    monkeypatch.setattr("clinical_topics.cohort.csv_stream.MAX_ROW_MB", 1)
    texts = [f"{index}" + "\r\n\r\r\n" * 20_000 for index in range(100)]
    mimic.add_stay()
    for text in texts:
        mimic.add_note(text=text)
    assert (mimic.build().notes["text"] == pl.Series(texts)).all()


def test_csv_quoted_notes_larger_than_memory_limit_are_read(mimic, monkeypatch):
    monkeypatch.setitem(database._DUCKDB_CONFIG, "memory_limit", "100MB")
    path = (
        mimic.add_stay().add_note().add_note(900, text='"late" ' * 1500).write().directory / "NOTEEVENTS.csv"
    )
    *first_lines, late_line = path.read_text().splitlines()
    path.write_text("\n".join([*first_lines, *(f"{index}{late_line[1:]}" for index in range(2, 12_000))]))
    attrition = build_cohort(mimic.directory, "mortality-24h", mimic.cohort_directory)
    assert attrition["notes"].drop_nulls().gather([0, -1]).to_list() == [11_999, 1]


def test_csv_scan_keyboard_interrupt_is_not_reported_as_input_error(mimic_with_notes, monkeypatch):
    def raise_interrupt(_):
        yield from ()
        raise KeyboardInterrupt

    monkeypatch.setattr("clinical_topics.cohort.csv_stream.CsvStream._read_batches", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        mimic_with_notes.build()


def test_csv_note_lines_resembling_rows_stay_in_one_note(mimic):
    text = "1,2,3,4,5,6,7,8,9,10,11\n" * 200
    for stay in range(8000):
        mimic.add_stay(stay).add_note(stay=stay, text=text)
    assert mimic.build().notes["text"].value_counts().rows() == [(text, 8000)]

    path = mimic.directory / "NOTEEVENTS.csv"
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="a quote that is not closed"):
        mimic.build()


def test_build_cohort_path_with_glob_and_sql_characters_is_literal(tmp_path):
    TinyMimic(tmp_path / "it's a=1").add_stay(7).write()
    assert TinyMimic(tmp_path / "it's [a]=*").add_stay(1).build().stays["stay_id"].to_list() == [1]


@pytest.mark.parametrize(
    ("table", "old", "new", "cause"),
    [
        ("DIAGNOSES_ICD", ",0", ",", "lost their leading zeros"),
        ("DIAGNOSES_ICD", "4280", "428.0", "ICD9_CODE is not an ICD-9 code"),
        ("ADMISSIONS", "2150-06-01 10:00:00", "01-06-50 10:00", "ADMITTIME is not a time like"),
        ("ADMISSIONS", "2150-06-01 10:00:00", "2150-06-01 10:00:00 PM", "ADMITTIME is not a time like"),
        ("ADMISSIONS", "2150-06-01 10:00:00", "2150-06-31 10:00:00", "ADMITTIME is not a time like"),
        ("ADMISSIONS", "2150-06-01 10:00:00", "", "a row has no ADMITTIME"),
        ("ADMISSIONS", "\n1,1,", "\n1,2,", "stays whose admission or patient is not in"),
        ("ICUSTAYS", "\n1,1,1,", "\n1,1,1.5,", "ICUSTAY_ID is not an integer"),
        ("ICUSTAYS", "INTIME", "ENTRY", "Column INTIME is missing"),
        ("ICUSTAYS", "OUTTIME", "intime", "Column INTIME appears twice"),
        ("PATIENTS", ",", ";", "separated by commas"),
        ("PATIENTS", "DOB\n", "DOB\n1,M,,2100-01-01\n", "repeats an id (subject_id)"),
        ("NOTEEVENTS", "\n2,", "\n1,", "repeats an id (note_id)"),
        ("NOTEEVENTS", " 11:00:00", "", "CHARTTIME is not a time like"),
        ("NOTEEVENTS", "ISERROR,TEXT", "TEXT,ISERROR", "ISERROR is not an integer"),
        ("NOTEEVENTS", "ROW_ID", NOTE_MARKER, "Column ROW_ID is missing"),
        ("NOTEEVENTS", 'line"', "line", "a quote that is not closed"),
        ("NOTEEVENTS", 'line"', 'line",more', "row 2 has more or fewer fields"),
        ("NOTEEVENTS", "second", "s\xe9cond", "not UTF-8"),
    ],
)
def test_invalid_table_error_names_file_without_quoting_note(mimic_with_notes, table, old, new, cause):
    path = mimic_with_notes.directory / f"{table}.csv"
    path.write_text(path.read_text().replace(old, new), encoding="latin-1")
    message = get_build_error(mimic_with_notes)
    assert cause in message
    assert path.name in message


def test_parquet_codes_stored_as_integers_are_rejected(mimic_with_notes):
    path = mimic_with_notes.directory / "DIAGNOSES_ICD.csv"
    pl.read_csv(path).cast({"ICD9_CODE": pl.Int64}).write_parquet(path.with_suffix(".parquet"))
    path.unlink()
    assert "lost their leading zeros" in get_build_error(mimic_with_notes)


@pytest.mark.parametrize("byte_range", [slice(20), slice(100_000), slice(-4)])
def test_truncated_gzip_is_rejected(mimic, byte_range):
    mimic.add_stay()
    for _ in range(20_000):
        mimic.add_note(text=NOTE_MARKER + str(len(mimic.rows["NOTEEVENTS"])))
    path = mimic.write().directory / "NOTEEVENTS.csv"
    path.with_suffix(".csv.gz").write_bytes(gzip.compress(path.read_bytes(), 1)[byte_range])
    path.unlink()
    assert "truncated" in get_build_error(mimic)


@pytest.mark.parametrize("table", ["DIAGNOSES_ICD", "NOTEEVENTS"])
def test_gzip_with_wrong_checksum_is_rejected(mimic_with_notes, table):
    path = mimic_with_notes.directory / f"{table}.csv"
    compressed = bytearray(gzip.compress(path.read_bytes()))
    compressed[-8] ^= 1
    path.with_suffix(".csv.gz").write_bytes(compressed)
    path.unlink()
    assert "damaged" in get_build_error(mimic_with_notes)


def test_missing_table_error_names_file(mimic_with_notes):
    (mimic_with_notes.directory / "NOTEEVENTS.csv").unlink()
    assert "has no NOTEEVENTS.csv.gz" in get_build_error(mimic_with_notes)


def test_table_with_two_files_is_rejected(mimic_with_notes):
    (mimic_with_notes.directory / "ICUSTAYS.csv.gz").touch()
    assert "both ICUSTAYS.csv and ICUSTAYS.csv.gz" in get_build_error(mimic_with_notes)


def test_build_cohort_with_no_eligible_stay_raises(mimic):
    assert "No ICU stay meets" in get_build_error(mimic.add_stay(birth_date="2149-01-01"))
