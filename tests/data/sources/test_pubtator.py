"""Tests of the PubTator reader."""

import pytest

from clinical_topics.data import read_batches, read_dataset, read_pubtator
from clinical_topics.errors import InputError

CONTENT = (
    "007|t|Fièvre | fever\n007|a|No cough.\n007\t9\t14\tfever\tT184,T033\tUMLS:C1\n"
    "007\t18\t23\tcough\tT184\tC2\n"
    "007\tCID\tC1\tC2\n\n8|t|Only a title\n"
)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "corpus.txt").write_text(CONTENT, "utf-8-sig", newline="\r\n")
    return tmp_path / "corpus.txt"


def test_read_pubtator_valid_file_returns_documents_and_mentions(path):
    documents, mentions = read_pubtator(path)
    assert documents.rows() == [("007", "Fièvre | fever No cough."), ("8", "Only a title")]
    assert mentions.rows() == [("007", 0, 9, 14, "C1", "T184|T033"), ("007", 0, 18, 23, "C2", "T184")]
    assert read_dataset(path, with_labels=False).texts.equals(documents["text"])
    assert [batch.keys.item() for batch in read_batches(path, batch_size=1)] == ["007", "8"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CONTENT.replace("18\t23", "19\t24"), "line 4 of corpus.txt differs from the text at its offsets"),
        (CONTENT.replace("\tcough\tT184\tC2", ""), "line 4 of corpus.txt lacks fields"),
        (CONTENT.replace("007|a", "9|a"), "Line 2 of corpus.txt is not in PubTator format"),
        ("A note about cough", "Line 1"),
        ("", "empty"),
    ],
)
def test_read_pubtator_invalid_file_raises_with_line_number(path, content, message):
    path.write_text(content, "utf-8")
    with pytest.raises(InputError, match=message) as error:
        read_pubtator(path)
    assert "cough" not in str(error.value)


def test_read_pubtator_medmentions_has_expected_counts(shared_data):
    documents, mentions = read_pubtator(
        shared_data / "medmentions" / "corpus_pubtator_devtest_rebuilt.txt.gz"
    )
    assert (len(documents), len(mentions), mentions["cui"].n_unique()) == (1757, 141_211, 19_603)
    native_sample = read_pubtator(shared_data / "medmentions" / "native_sample_3docs.txt")
    assert native_sample.mentions["cui"].str.contains(r"^C\d{7}$").all()
