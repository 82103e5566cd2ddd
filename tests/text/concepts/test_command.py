import socket
from functools import partial

import polars as pl
import pytest

from clinical_topics import data
from clinical_topics.cli import app
from clinical_topics.errors import InputError
from clinical_topics.synthetic.templates import format_terminology


def run_concepts(notes, terminology, out, *options):
    arguments = ["concepts", notes, "--terminology", terminology, "--out", out, *options]
    app(list(map(str, arguments)), standalone_mode=False)


@pytest.fixture
def paths(tmp_path, monkeypatch):
    monkeypatch.setattr("clinical_topics.api.inputs.read_batches", partial(data.read_batches, batch_size=1))
    (tmp_path / "terms.tsv").write_text(format_terminology(), "utf-8")
    (tmp_path / "notes.csv").write_text("note_id,text\n01,\n02,No AKI. Known afib.\n03,Well.\n")
    return tmp_path / "notes.csv", tmp_path / "terms.tsv", tmp_path / "concepts.parquet"


def test_concepts_without_network_writes_mentions(paths, monkeypatch, capsys):
    monkeypatch.setattr(socket, "socket", lambda *_, **__: pytest.fail("A socket was opened."))
    run_concepts(*paths, "--semantic-group", "DISO")
    mentions = pl.read_parquet(paths[2])
    assert mentions.columns == ["doc_id", "start", "end", "cui", "name", "semantic_type", "assertion"]
    assert mentions.rows() == [
        ("02", 3, 6, "SYN:aki", "acute kidney injury", "Disease or Syndrome", "absent"),
        ("02", 14, 18, "SYN:arrhythmia", "atrial fibrillation", "Disease or Syndrome", "present"),
    ]
    assert "2 mentions in 1 of 3 documents: 1 present, 1 absent" in capsys.readouterr().out


def test_concepts_without_matches_writes_empty_table_and_warns(paths, capsys):
    run_concepts(*paths, "--semantic-group", "CHEM")
    assert pl.read_parquet(paths[2]).shape == (0, 7)
    assert "Warning" in capsys.readouterr().err


def test_concepts_with_error_in_later_batch_writes_nothing(paths):
    paths[0].write_text("note_id,text\n1,AKI\n1,AKI\n")
    with pytest.raises(InputError, match="same id"):
        run_concepts(*paths)
    assert sorted(paths[0].parent.iterdir()) == list(paths[:2])


def test_concepts_with_output_equal_to_input_raises(paths):
    notes = paths[0].with_suffix(".parquet")
    pl.read_csv(paths[0]).write_parquet(notes)
    with pytest.raises(InputError, match="would replace an input"):
        run_concepts(notes, paths[1], notes)
