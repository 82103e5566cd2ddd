"""Tests of file formats: each variant gives the same dataset, or an error that names the cause."""

import csv
import gzip
import io
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
import xlsxwriter

from clinical_topics.data import read_auxiliary_table, read_batches, read_dataset
from clinical_topics.errors import InputError

NOTE_MARKER = "zebrafinch"
HEADER = ["doc_id", "subject_id", "text", "died"]
TEXTS = [f'{NOTE_MARKER} said "fine", then;\r\nleft \\', "", "Café-au-lait\tspots", "None"]
ROWS = [
    ["001", "7", TEXTS[0], "1"],
    ["002", "7", "", "0"],
    ["01", "8", TEXTS[2], ""],
    ["1", "9", "None", "0"],
]
FRAME = pl.DataFrame(ROWS, schema=HEADER, orient="row")


def encode_csv(rows=(HEADER, *ROWS), encoding="utf-8", **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue().encode(encoding)


def encode_workbook(*sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as workbook:
        for rows in sheets:
            sheet = workbook.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return buffer.getvalue()


def encode_parquet(frame):
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()


TYPED_FRAME = FRAME.with_columns(
    pl.col("subject_id").cast(pl.Float64), pl.col("died").replace_strict({"1": True, "0": False, "": None})
)
VALID_FILES = {
    "clean.csv": encode_csv(),
    "NOTES [1].CSV": encode_csv(quoting=csv.QUOTE_ALL),
    "semicolons.csv": encode_csv(delimiter=";"),
    "tabs.csv": encode_csv(delimiter="\t"),
    "tabs.txt": encode_csv(delimiter="\t"),
    "tabs.tsv": encode_csv(delimiter="\t"),
    "zipped.tsv.gz": gzip.compress(encode_csv(delimiter="\t")),
    "byte-order-mark.csv": encode_csv(encoding="utf-8-sig"),
    "from-r.csv": encode_csv([HEADER, *([cell or "NA" for cell in row] for row in ROWS)]),
    "from-mysql.tsv": encode_csv(
        [HEADER, *([cell or r"\N" for cell in row] for row in ROWS)], delimiter="\t"
    ),
    "old-mac.csv": encode_csv(lineterminator="\r"),
    "headers.csv": encode_csv([["Doc ID", " SUBJECT_ID", "Text ", "Died"], *ROWS]),
    "wrapped-header.csv": encode_csv([["doc_id", "subject\nid", "text", "died"], *ROWS]),
    "empty-rows.csv": encode_csv([[], HEADER, ROWS[0], [], [""] * 4, *ROWS[1:], []]),
    "title.csv": encode_csv([["Notes", "", "", ""], [], HEADER, *ROWS], delimiter=";"),
    "title-with-comma.csv": encode_csv([["Export, 2024", "", "", ""], HEADER, *ROWS], delimiter=";"),
    "title-with-comma.tsv": encode_csv([["Export, 2024"], HEADER, *ROWS], delimiter="\t"),
    "title-with-semicolon.csv": encode_csv([["Export; May; 2024"], ["By ward; all"], HEADER, *ROWS]),
    "concatenated.csv": encode_csv([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "joined-exports.csv": encode_csv([HEADER, *ROWS[:2]])
    + encode_csv([map(str.upper, HEADER), *ROWS[2:]], "utf-8-sig", quoting=csv.QUOTE_ALL),
    "underlined.csv": encode_csv([HEADER, ["------"] * 4, *ROWS], delimiter="|"),
    "empty-columns.csv": encode_csv([[*row, "", ""] for row in (HEADER, *ROWS)]),
    "typed.parquet": encode_parquet(TYPED_FRAME),
    "typed.jsonl": TYPED_FRAME.write_ndjson().encode(),
    "zipped.jsonl.gz": gzip.compress(TYPED_FRAME.write_ndjson().encode()),
    "typed.xlsx": encode_workbook([["About"]], [["Notes"], [], HEADER, *TYPED_FRAME.rows()]),
}


@pytest.mark.parametrize("name", VALID_FILES)
def test_read_dataset_format_variants_give_same_result(tmp_path, name):
    (tmp_path / name).write_bytes(VALID_FILES[name])
    dataset = read_dataset(tmp_path / name, labels=["died"])
    assert dataset.ids.to_list() == ["001", "002", "01", "1"]
    assert dataset.texts.to_list() == TEXTS
    assert dataset.groups.to_list() == ["7", "7", "8", "9"]
    assert str(dataset.labels.values.tolist()) == "[[1.0], [0.0], [nan], [0.0]]"
    assert dataset.covariates.width == 0

    batches = list(read_batches(tmp_path / name, keep=["died"], batch_size=3))
    assert [batch.keys.shape for batch in batches] == [(3, 2), (1, 2)]
    assert pl.concat(batch.keys for batch in batches).to_series().equals(dataset.ids)
    assert pl.concat(batch.texts for batch in batches).to_list() == TEXTS


INVALID_FILES = {
    "latin.csv": (encode_csv(encoding="cp1252"), "not UTF-8.* --encoding"),
    "wide.txt": (encode_csv(encoding="utf-16"), "not UTF-8.* --encoding"),
    "note.txt": (f"Smith,{NOTE_MARKER}\nFever.".encode(), "pass their directory"),
    "text.dta": (encode_csv(), "not a .dta"),
    "text.sas7bdat": (encode_csv(), "not a .sas7bdat"),
    "unquoted-commas.csv": (b'id,text\n1,"I feel\n2,fever\n3,5 ft 11"\n', "line 2 .* joins several rows"),
    "total.csv": (b"id,text,died\n1,a,1\n2,b,0\nTotal,,1\n", "Row 3 is a row of totals.* 'id'"),
    "total-without-id.csv": (
        b"ward,text,died\nA,a,1\nGrand total:,1,1\n",
        "Row 2 is a row of totals.* 'ward'",
    ),
    "total-as-text.xlsx": (
        encode_workbook([["text", "died"], ["a", 1], ["TOTAL", 1]]),
        "Row 2 is a row of totals",
    ),
    "float-ids.csv": (b"id,text\n1,a\n1.0,b\n", "Rows 1 and 2 have the same id"),
    "truncated.csv.gz": (gzip.compress(encode_csv())[:-12], "truncated"),
    "plain.csv.gz": (encode_csv(), "not a .gz"),
    "truncated.parquet": (encode_parquet(FRAME)[:-9], "truncated"),
    "text.xlsx": (encode_csv(), "not a .xlsx"),
    "empty.csv": (b"", "is empty"),
    "empty.xlsx": (encode_workbook([]), "is empty"),
    "header-only.csv": (encode_csv([HEADER]), "has no rows"),
    "no-rows.parquet": (encode_parquet(FRAME.clear()), "has no rows"),
    "no-header.csv": (encode_csv(ROWS), "one header row"),
    "no-header-short.csv": (f"A1,{NOTE_MARKER} pain,yes\n".encode(), "one header row"),
    "no-header-one-word.csv": (f"1,{NOTE_MARKER},yes\n".encode(), "one header row"),
    "other-name.csv": (b"id,body,label\n1,a,0\n", "which has: id, body, label. Pass --text"),
    "same-name.csv": (b"text,died,died\na,0,1\n", "Columns 2 and 3"),
    "reordered.csv": (b"text,a,b\nx,1,0\ntext,b,a\ny,1,0\n", "header in another order"),
    "two-spellings.jsonl": (b'{"text": "a"}\n{"Text": "b"}\n', "'text' and some 'Text'"),
    "long-id.xlsx": (
        encode_workbook([["id", "text"], ["1" * 18, "a"], [10**17, "b"]]),
        "Row 2 .* digits may be",
    ),
    "unquoted.tsv": (b'id\ttext\n1\t"I feel\n2\tfever\n3\t5 ft 11"\n', "line 2 .* joins several rows"),
    "unquoted.csv": (b'id|text\n1|"I feel\n2|fever\n3|5 ft 11"\n', "line 2 .* joins several rows"),
    "two-texts.csv": (b"Text,TEXT\na,b\n", "both 'Text' and 'TEXT'"),
    "mixed.csv": (b"id;text;Failure, acute\n1;a;0\n", "delimiter is ambiguous"),
    "long-row.csv": (f'id,text\n1,"a\nb"\n2,{NOTE_MARKER}, again\n'.encode(), "Line 4 .* 3 cell"),
    "short-row.csv": (f"id,text\n1,a\n{NOTE_MARKER}\n".encode(), "Line 3 .* 1 cell"),
    "stray-quote.csv": (f'id,text\n1,"{NOTE_MARKER}\n2,"b"\n'.encode(), "line 2 .* double quote"),
    "truncated.csv": (f'id,text\n1,a\n2,"{NOTE_MARKER}'.encode(), "line 3 .* truncated"),
    "truncated.jsonl": (f'{{"text": "a"}}\n{{"text": "{NOTE_MARKER}'.encode(), "Line 2"),
    "sentences.jsonl": (f'{{"text": ["{NOTE_MARKER}"]}}'.encode(), "one string"),
    "numbers.parquet": (encode_parquet(pl.DataFrame({"text": [1]})), "not text"),
    "two-sheets.xlsx": (
        encode_workbook([HEADER, *ROWS[:2]], [HEADER, *ROWS[2:]]),
        "both have the column 'text'",
    ),
    "notes.docx": (b"", "Save it as"),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_read_dataset_invalid_file_raises_without_note_text(tmp_path, name):
    content, message = INVALID_FILES[name]
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message) as error:
        read_dataset(tmp_path / name, with_labels=False)
    assert NOTE_MARKER not in str(error.value)
    assert error.value.__context__ is None or error.value.__suppress_context__


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("one-column.csv", 'text\na\n\n"b, c"\ntext\n', ["a", "", "b, c", "text"]),
        ("total.csv", "excision,text\nTotal,Clear margins\n", ["Clear margins"]),
        ("no-note.csv", "id,excision,text\n1,Total,\n", [""]),
        ("list.csv", 'id,text\n1,"Plan:\n2, then 3"\n', ["Plan:\n2, then 3"]),
        ("one-column.tsv", "Text\na, b\n", ["a, b"]),
        ("names.csv", "id,text,Heart failure; nonhypertensive\n1,a,0\n", ["a"]),
        ("names.tsv", "id\ttext\tFailure, acute\n1\ta\t0\n", ["a"]),
        ("long.csv", f"id,text\n1,{'a' * 200_000}\n", ["a" * 200_000]),
        ("mongo.jsonl", '{"_id": 5, "id": 1, "text": "a"}\n', ["a"]),
        ("late-key.jsonl", '{"id": 1}\n' + '{"id": "x", "text": "a"}\n', ["", "a"]),
    ],
    ids=lambda value: str(value)[:14],
)
def test_read_dataset_unusual_table_keeps_every_row(tmp_path, name, content, texts):
    (tmp_path / name).write_text(content)
    assert read_dataset(tmp_path / name, with_labels=False).texts.to_list() == texts


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_read_dataset_pattern_like_column_names_are_literal(tmp_path, suffix):
    frame = pl.DataFrame({"^u$": ["1", "2"], "^.*$": ["a", "b"], "*": [0, 1], "^a.*$": [1, 0]})
    getattr(frame, f"write_{suffix}")(path := tmp_path / f"notes.{suffix}")
    dataset = read_dataset(path, unit="^u$", text="^.*$", labels=["*", "^a.*$"])
    assert (dataset.texts.to_list(), dataset.labels.values.tolist()) == (["a", "b"], [[0, 1], [1, 0]])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_read_dataset_over_1000_columns_keeps_shape(tmp_path, suffix):
    """Guard against Polars, which stacks a generator of columns vertically in chunks of 1,000."""
    frame = pl.DataFrame({"id": [1, 2], "text": "a"} | {f"c{n}": [n, 0] for n in range(1001)})
    getattr(frame, f"write_{suffix}")(path := tmp_path / f"wide.{suffix}")
    dataset = read_dataset(path, with_labels=False)
    assert dataset.covariates.equals(frame.drop("id", "text"))
    assert read_auxiliary_table(path, dataset.ids).align_rows().shape == (2, 1002)


@pytest.mark.parametrize("ids", [range(5), range(11, 21, 2)])
def test_read_batches_parquet_range_index_gives_ids(tmp_path, ids):
    notes = pd.DataFrame({"text": list("abcde")}, pd.RangeIndex(ids, name="doc_id"))
    notes.to_parquet(path := tmp_path / "notes.parquet", row_group_size=3)
    assert pl.concat(batch.keys for batch in read_batches(path, batch_size=2))["doc_id"].to_list() == list(
        ids
    )
    assert read_auxiliary_table(path, pl.Series("doc_id", ids[::-2])).align_rows()["text"].to_list() == list(
        "eca"
    )
    joined = read_dataset(path, unit="doc_id", with_labels=False)
    assert (joined.ids.to_list(), joined.texts.to_list()) == (list(ids), list("abcde"))


def test_read_batches_parquet_keys_do_not_retain_texts(tmp_path):
    pl.DataFrame({"id": range(100), "text": "a" * 100_000}).write_parquet(tmp_path / "notes.parquet")
    baseline_bytes = pa.total_allocated_bytes()
    [keys] = [batch.keys for batch in read_batches(tmp_path / "notes.parquet")]
    assert len(keys) == 100
    assert pa.total_allocated_bytes() - baseline_bytes < 10**6


def test_read_dataset_dashes_are_skipped_only_below_header(tmp_path):
    header = ["text", "result"]
    notes = [["-----", ""], ["fever", "+"], ["-----", "-"]]
    (path := tmp_path / "notes.csv").write_bytes(encode_csv([header, *notes, header, ["----", "-"]]))
    assert read_dataset(path, with_labels=False).texts.to_list() == ["-----", "fever", "-----"]


@pytest.mark.parametrize(
    ("name", "encoding"), [("notes.csv", "cp1252"), ("notes.txt", "utf-16"), ("notes.tsv", "UTF8")]
)
def test_read_dataset_encoding_applies_to_notes_and_labels_file(tmp_path, name, encoding):
    (tmp_path / name).write_bytes(encode_csv(encoding=encoding, delimiter="\t"))
    labels_file = tmp_path / "labels.csv"
    labels_file.write_bytes(encode_csv([["doc_id", "décès"], *(row[::3] for row in ROWS)], encoding))
    dataset = read_dataset(tmp_path / name, encoding=encoding, labels_file=labels_file, labels=["décès"])
    assert dataset.texts.to_list() == TEXTS
    assert dataset.labels.names == ("décès",)


@pytest.mark.parametrize("encoding", ["klingon", "hex"])
def test_read_dataset_invalid_encoding_raises(tmp_path, encoding):
    with pytest.raises(InputError, match=f"--encoding '{encoding}'"):
        read_dataset(tmp_path / "notes.csv", encoding=encoding)


@pytest.mark.parametrize(("suffix", "writer"), [("dta", "dta"), ("sas7bdat", "sas7bdat"), ("xpt", "xport")])
def test_read_dataset_statistical_file_gives_clean_result(tmp_path, suffix, writer):
    path = tmp_path / f"notes.{suffix}"
    getattr(pyreadstat, f"write_{writer}")(TYPED_FRAME.cast({"died": pl.Float64}), path)
    dataset = read_dataset(path, labels=["died"])
    assert dataset.ids.to_list() == ["001", "002", "01", "1"]
    assert dataset.texts.to_list() == TEXTS
    assert dataset.groups.to_list() == ["7", "7", "8", "9"]
    assert str(dataset.labels.values.tolist()) == "[[1.0], [0.0], [nan], [0.0]]"


def test_read_dataset_stata_value_labels_replace_codes(tmp_path):
    notes = pd.DataFrame({"id": [7.0, 8.0], "text": ["a", "b"], "label": [1, 2]})
    notes.to_stata(tmp_path / "notes.dta", value_labels={"label": {1: "yes", 2: "no"}})
    dataset = read_dataset(tmp_path / "notes.dta")
    assert dataset.ids.cast(pl.String).to_list() == ["7", "8"]
    assert dataset.labels.values.tolist() == [[1], [0]]


def test_read_dataset_stata_float32_id_beyond_precision_raises(tmp_path):
    pd.DataFrame({"id": pd.Series([123456789], dtype="float32"), "text": "a"}).to_stata(
        tmp_path / "notes.dta"
    )
    with pytest.raises(InputError, match="digits may be lost"):
        read_dataset(tmp_path / "notes.dta", with_labels=False)


def test_read_dataset_text_directory_has_one_row_per_file(tmp_path):
    (tmp_path / "007.txt").write_bytes("Café\r\nspots".encode("cp1252"))
    (tmp_path / "8.TXT").write_text("Fever")
    (tmp_path / "._8.txt").write_bytes(b"\0")
    (tmp_path / "labels.csv").write_text("doc_id,label\n8,1\n007,0\n")
    dataset = read_dataset(tmp_path, encoding="cp1252", labels_file=tmp_path / "labels.csv")
    assert dataset.ids.to_list() == ["007", "8"]
    assert dataset.texts.to_list() == ["Café\r\nspots", "Fever"]
    assert dataset.labels.values.tolist() == [[0], [1]]
    with pytest.raises(InputError, match=r"007\.txt is not UTF-8.* --encoding"):
        read_dataset(tmp_path, with_labels=False)


def test_read_dataset_nested_text_directory_reports_possible_patient_and_skips_outputs(tmp_path):
    for name in ("a/1.txt", "a/2.txt", "b/1.txt", "study/methods.txt", "study/manifest.json"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("Fever")
    assert read_dataset(tmp_path, with_labels=False).source.unused_columns == ("directory",)
    assert read_dataset(tmp_path, with_labels=False, group="directory").groups.to_list() == ["a", "a", "b"]


@pytest.mark.parametrize(
    ("name", "write"), [("a.xpt", pyreadstat.write_xport), ("a.dta", pyreadstat.write_dta)]
)
def test_read_dataset_truncated_statistical_file_raises(tmp_path, name, write):
    path = tmp_path / name
    write(pl.DataFrame({"text": ["cough " * 30] * 4}), path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="truncated"):
        read_dataset(path, with_labels=False)


def test_read_dataset_csv_ignores_and_preserves_global_field_size_limit(tmp_path):
    (tmp_path / "notes.csv").write_text(f"id,text\n1,{'a' * 5000}\n")
    original_limit = csv.field_size_limit(1000)
    try:
        assert read_dataset(tmp_path / "notes.csv", with_labels=False).texts.to_list() == ["a" * 5000]
        assert csv.field_size_limit() == 1000
    finally:
        csv.field_size_limit(original_limit)


def test_read_dataset_csv_cell_over_size_limit_raises(tmp_path):
    (tmp_path / "notes.csv").write_text(f'id,text\n1,a\n2,"{"a" * 50_000_001}"\n')
    with pytest.raises(InputError, match=r"line 3 .* over the limit of 50 MB"):
        read_dataset(tmp_path / "notes.csv", with_labels=False)


def test_read_dataset_text_directory_is_listed_once(tmp_path, monkeypatch):
    (tmp_path / "1.txt").write_text("Fever")
    listed_directories = []
    original_walk = Path.walk

    def record_walk(directory, **options):
        listed_directories.append(directory)
        return original_walk(directory, **options)

    monkeypatch.setattr(Path, "walk", record_walk)
    assert len(read_dataset(tmp_path, with_labels=False)) == 1
    assert listed_directories == [tmp_path]
